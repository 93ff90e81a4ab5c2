// The bytes of a frame or a line that is split across chunks.

/** It grows as bytes arrive, never from a declared length, and by a factor, so any split costs linear time. */
export class Pending {
  bytes = new Uint8Array();
  length = 0;

  append(piece: Uint8Array): void {
    const length = this.length + piece.length;
    if (length > this.bytes.length) {
      // A new buffer is dear in a browser, so a small one grows faster.
      const larger = new Uint8Array(length * (length > 1e6 ? 2 : 4));
      larger.set(this.bytes);
      this.bytes = larger;
    }
    this.bytes.set(piece, this.length);
    this.length = length;
  }

  /** Empties it. The bytes are valid until the next `append`, since a buffer of up to 1 MB is used again. */
  take(): Uint8Array {
    const whole = this.bytes.subarray(0, this.length);
    if (this.length > 1e6) this.bytes = new Uint8Array();
    this.length = 0;
    return whole;
  }
}
