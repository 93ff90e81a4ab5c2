// What a browser and Node both do: two runs on one socket, and then an input that is refused.

/**
 * Gives the chosen subprotocol, each message (the bytes of a binary one) and the close.
 *
 * @param {WebSocket} socket
 * @param {number} count The events of one run.
 * @returns {Promise<{ protocol: string, messages: (string | number[])[], code: number }>}
 */
export function read(socket, count) {
  const input = JSON.stringify({ threadId: "t", runId: "r", messages: [] });
  /** @type {(string | number[])[]} */
  const messages = [];
  socket.binaryType = "arraybuffer";
  socket.onopen = () => socket.send(input);
  socket.onerror = () => {};
  socket.onmessage = ({ data }) => {
    messages.push(typeof data === "string" ? data : [...new Uint8Array(data)]);
    if (messages.length === count) ["ping", input].forEach((text) => socket.send(text));
    if (messages.length === 2 * count) socket.send('{"messages":[]}');
  };
  return new Promise((resolve) => {
    socket.onclose = ({ code }) => resolve({ protocol: socket.protocol, messages, code });
  });
}
