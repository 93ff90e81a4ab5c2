//! Content parts with media. Each is a valid file, since a model may read it, and tiny, since the
//! user may pay for it.

use serde_json::{Value, json};

/// A white square of 32 pixels, since some models refuse a smaller image.
const PNG: &str = "\
    iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAIAAAD8GO2jAAAAJklEQVR42u3NMQ0AAAwDoPo33arYsQQMkB6LQCAQCAQCgUAg\
    +BIMi1X0ptsIcT0AAAAASUVORK5CYII=";

/// One second of that square, in H.264.
const MP4: &str = "\
    AAAAIGZ0eXBpc29tAAACAGlzb21pc28yYXZjMW1wNDEAAALxbW9vdgAAAGxtdmhkAAAAAAAAAAAAAAAAAAAD6AAAA+gAAQAA\
    AQAAAAAAAAAAAAAAAAEAAAAAAAAAAAAAAAAAAAABAAAAAAAAAAAAAAAAAABAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\
    AAAAAgAAAkB0cmFrAAAAXHRraGQAAAADAAAAAAAAAAAAAAABAAAAAAAAA+gAAAAAAAAAAAAAAAAAAAAAAAEAAAAAAAAAAAAA\
    AAAAAAABAAAAAAAAAAAAAAAAAABAAAAAACAAAAAgAAAAAAAkZWR0cwAAABxlbHN0AAAAAAAAAAEAAAPoAAAAAAABAAAAAAG4\
    bWRpYQAAACBtZGhkAAAAAAAAAAAAAAAAAABAAAAAQABVxAAAAAAALWhkbHIAAAAAAAAAAHZpZGUAAAAAAAAAAAAAAABWaWRl\
    b0hhbmRsZXIAAAABY21pbmYAAAAUdm1oZAAAAAEAAAAAAAAAAAAAACRkaW5mAAAAHGRyZWYAAAAAAAAAAQAAAAx1cmwgAAAA\
    AQAAASNzdGJsAAAAv3N0c2QAAAAAAAAAAQAAAK9hdmMxAAAAAAAAAAEAAAAAAAAAAAAAAAAAAAAAACAAIABIAAAASAAAAAAA\
    AAABDExhdmMgbGlieDI2NAAAAAAAAAAAAAAAAAAAAAAAAAAAGP//AAAANWF2Y0MBZAAK/+EAGGdkAAqs2UlsBEAAAAMAQAAA\
    AwCDxIllgAEABmjr48siwP34+AAAAAAQcGFzcAAAAAEAAAABAAAAFGJ0cnQAAAAAAAAAyAAAAAAAAAAYc3R0cwAAAAAAAAAB\
    AAAAAQAAQAAAAAAcc3RzYwAAAAAAAAABAAAAAQAAAAEAAAABAAAAFHN0c3oAAAAAAAAAGQAAAAEAAAAUc3RjbwAAAAAAAAAB\
    AAADIQAAAD11ZHRhAAAANW1ldGEAAAAAAAAAIWhkbHIAAAAAAAAAAG1kaXJhcHBsAAAAAAAAAAAAAAAACGlsc3QAAAAIZnJl\
    ZQAAACFtZGF0AAAAFWWIhAAV//73ye/AputbW7W/YAEA+Q==";

/// One blank page.
const PDF: &str = "\
    JVBERi0xLjQKMSAwIG9iago8PC9UeXBlL0NhdGFsb2cvUGFnZXMgMiAwIFI+PgplbmRvYmoKMiAwIG9iago8PC9UeXBlL1Bh\
    Z2VzL0tpZHNbMyAwIFJdL0NvdW50IDE+PgplbmRvYmoKMyAwIG9iago8PC9UeXBlL1BhZ2UvUGFyZW50IDIgMCBSL01lZGlh\
    Qm94WzAgMCA3MiA3Ml0vUmVzb3VyY2VzPDw+Pj4+CmVuZG9iagp4cmVmCjAgNAowMDAwMDAwMDAwIDY1NTM1IGYgCjAwMDAw\
    MDAwMDkgMDAwMDAgbiAKMDAwMDAwMDA1NCAwMDAwMCBuIAowMDAwMDAwMTA1IDAwMDAwIG4gCnRyYWlsZXIKPDwvU2l6ZSA0\
    L1Jvb3QgMSAwIFI+PgpzdGFydHhyZWYKMTgyCiUlRU9GCg==";

/// The header and the first of 2,002 samples of 8 bits, at 8 kHz.
const WAV_START: &str = "UklGRvYHAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YdIHAACA";

pub fn image() -> Value {
    inline("image", "image/png", PNG)
}

/// A `data:` URL, so that an agent which fetches it reaches no host.
pub fn image_by_url() -> Value {
    let url = format!("data:image/png;base64,{PNG}");
    json!({"type": "image", "source": {"type": "url", "value": url, "mimeType": "image/png"}})
}

/// Audio, video and a document.
pub fn others() -> [Value; 3] {
    // Each repeat is three silent samples.
    let silence = format!("{WAV_START}{}", "gICA".repeat(667));
    [
        inline("audio", "audio/wav", &silence),
        inline("video", "video/mp4", MP4),
        inline("document", "application/pdf", PDF),
    ]
}

fn inline(kind: &str, media_type: &str, base64: &str) -> Value {
    json!({"type": kind, "source": {"type": "data", "value": base64, "mimeType": media_type}})
}
