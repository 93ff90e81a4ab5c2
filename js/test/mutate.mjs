// Seeded changes to protobuf messages: other legal encodings of them, and broken ones.
import { delimited, varint } from "./support.mjs";

/** The fields of a canonical message, each with its key's and its payload's bytes, or nothing if it is not one. */
function split(bytes) {
  let at = 0;
  const number = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (!(bytes[at++] > 127)) return value;
    }
  };
  const fields = [];
  while (at < bytes.length) {
    const key = number();
    const size = { 0: 0, 1: 8, 5: 4 }[key % 8] ?? (key % 8 === 2 ? number() : Infinity);
    const start = at;
    if (key % 8 === 0) number();
    if ((at += size) > bytes.length || key < 8 || key > 2 ** 31) return;
    fields.push({ key, payload: bytes.subarray(start, at) });
  }
  return fields;
}

const write = ({ key, payload, raw }) => raw ?? (key % 8 === 2 ? delimited(key >> 3, payload) : Buffer.concat([varint(key), payload]));
const join = (fields) => Buffer.concat(fields.map(write));
const pad = (bytes) => Buffer.from([...bytes.subarray(0, -1), bytes.at(-1) | 128, 0]);

/** Scalars at the edges, kinds of `Value`, unknown fields, groups, and strings that are not UTF-8. */
const STRAYS = `0800 0801 0807 08ffffffffffffffffff01 108080808080808010 10ffffffffffffff0f 1081808080808080f0ff01 188080808010
  2000 2002 3001 1200 1a00 2a00 3200 3a00 4200 6a00 0a00 11000000000000f07f 110000000000000080 a01f01 a21f00 a31fa41f a31f
  2d00000000 1a02c080 1a03eda080 1a03efbbbf 0a095f5f70726f746f5f5f 12020800 2a09696e74657272757074 120475736572`.split(/\s+/);

export function mutator(seed) {
  const below = (count) => (seed = (seed * 48271) % 2147483647) % count;
  const pick = (list) => list[below(list.length)];
  const seen = [];

  const changes = [
    (field) => [field, field],
    () => [],
    (field) => [field, { raw: Buffer.from(pick(STRAYS), "hex") }],
    (field) => [{ raw: Buffer.from(pick(STRAYS), "hex") }, field],
    (field) => [pick(seen), field],
    (field) => [field, { ...pick(seen), key: field.key }],
    (field) => [{ ...field, payload: Buffer.alloc(field.key % 8 ? 0 : 1) }, field],
    (field) => [{ ...field, key: Math.max(8, field.key + pick([-8, 8, 16, 1, 2, 3])) }],
    (field) => [{ raw: Buffer.concat([pad(varint(field.key)), write(field).subarray(varint(field.key).length)]) }],
    (field) => [field.key % 8 === 2 ? { raw: Buffer.concat([varint(field.key), pad(varint(field.payload.length)), field.payload]) } : field],
    (field) => [{ raw: write(field).subarray(0, -1) }],
    (field) => [{ raw: write(field).map((byte, at, all) => (below(all.length) ? byte : below(256))) }],
    (field) => {
      const inner = (field.key % 8 === 2 && split(field.payload)) || [];
      const at = inner.length && below(4) ? join(inner.slice(0, below(inner.length + 1))).length : below(field.payload.length + 1);
      return [field.payload.subarray(0, at), field.payload.subarray(at)].map((payload) => ({ ...field, payload }));
    },
  ];

  return function mutate(bytes) {
    const fields = split(bytes);
    if (!fields?.length) return Buffer.concat([bytes, Buffer.from(pick(STRAYS), "hex")]);
    const at = below(fields.length);
    const field = fields[at];
    seen[below(Math.min(seen.length + 1, 500))] = field;
    if (field.key % 8 === 2 && split(field.payload) && below(6)) field.payload = mutate(field.payload);
    else if (below(8)) fields.splice(at, 1, ...pick(changes)(field));
    else fields.reverse();
    return join(fields);
  };
}
