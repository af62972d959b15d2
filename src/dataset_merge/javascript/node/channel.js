// Frames on a socket of their own, so that nothing a function prints can get in the way.
// A frame is two 32-bit lengths, then a JSON header, then a text.
'use strict';

const { isAscii, transcode } = require('node:buffer');
const net = require('node:net');

const LENGTHS = 8;
const NEWLINE = 10;
const USUAL_FRAME_BYTES = 2 ** 21;
const { exit } = process;

// Node 20 decodes UTF-8 three times as fast by way of UTF-16.
const decode = (bytes) => (isAscii(bytes) ? bytes.toString('latin1') : transcode(bytes, 'utf8', 'utf16le').toString('utf16le'));

function withRoom(buffer, used, wanted) {
    if (wanted <= buffer.length) return buffer;
    const larger = Buffer.allocUnsafe(wanted);
    buffer.copy(larger, 0, 0, used);
    return larger;
}

const usualReply = Buffer.allocUnsafe(USUAL_FRAME_BYTES);

/** Encodes lines straight into the reply, which is sent before the next request comes. */
class Lines {
    buffer = usualReply;
    size = 0;

    add(line) {
        this.buffer = withRoom(this.buffer, this.size, this.size + 3 * line.length + 1);
        this.size += this.buffer.write(line, this.size);
        this.buffer[this.size++] = NEWLINE;
    }

    bytes() {
        return this.buffer.subarray(0, this.size - 1);
    }
}

function openChannel(fd, answer) {
    const usual = Buffer.allocUnsafe(USUAL_FRAME_BYTES); // a new buffer for each frame would bring on full collections
    let frame = usual;
    let received = 0;
    const socket = new net.Socket({ fd, onread: { buffer: () => frame.subarray(received), callback: receive } });

    function send({ text = '', ...header } = {}, sent = undefined) {
        const [head, body] = [Buffer.from(JSON.stringify(header)), typeof text === 'string' ? Buffer.from(text) : text];
        const lengths = Buffer.alloc(LENGTHS);
        lengths.writeUInt32BE(head.length, 0);
        lengths.writeUInt32BE(body.length, 4);
        socket.write(Buffer.concat([lengths, head]));
        socket.write(body, sent);
    }

    async function receive(size) {
        received += size;
        if (received < LENGTHS) return;
        const headEnd = LENGTHS + frame.readUInt32BE(0);
        const end = headEnd + frame.readUInt32BE(4);
        frame = withRoom(frame, received, end);
        if (received < end) return;
        const [request, text] = [JSON.parse(frame.toString('utf8', LENGTHS, headEnd)), decode(frame.subarray(headEnd, end))];
        [frame, received] = [usual, 0]; // one request at a time, so nothing follows the frame
        socket.unref(); // lets Node notice a function that waits for nothing
        const reply = await answer(request, text);
        socket.ref();
        send(reply);
    }

    socket.on('close', () => exit(0));
    socket.on('error', () => exit(0));

    return { sendLast: (reply) => send(reply, () => exit(1)) };
}

module.exports = { Lines, openChannel };
