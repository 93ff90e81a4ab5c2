// The bytes of a frame or a line that is split across chunks.

const EMPTY = new Uint8Array();

/** It grows as bytes arrive, never from a declared length, and doubles so that any split costs linear time. */
export class Pending {
  bytes = EMPTY;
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

  /** Gives up the bytes, which are not written again. */
  take(): Uint8Array {
    const whole = this.bytes.subarray(0, this.length);
    this.bytes = EMPTY;
    this.length = 0;
    return whole;
  }
}
