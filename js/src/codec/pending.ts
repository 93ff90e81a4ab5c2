// The bytes of a frame or a line that is split across chunks.

/** It grows as bytes arrive, never from a declared length, and doubles so that any split costs linear time. */
export class Pending {
  bytes = new Uint8Array();
  length = 0;

  append(piece: Uint8Array): void {
    const length = this.length + piece.length;
    if (length > this.bytes.length) {
      const larger = new Uint8Array(Math.max(length, 2 * this.length));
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
