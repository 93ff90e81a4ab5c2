// The decoder, which is also `agui-wire/codec`. Nothing in this folder imports from outside it.
export { decodeEvent } from "./event.js";
export { FrameReader } from "./frames.js";
export { DecodeError, type DecodeOptions, type WireEvent } from "./options.js";
export { EXACT_PROTOBUF, EventReader, PROTOBUF, type ReaderOptions, SSE, readEvents } from "./reader.js";
