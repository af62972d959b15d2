// Frames on a socket of their own, so that nothing a function prints can get in the way.
// A frame is two 32-bit lengths, then a JSON header, then a text.
'use strict';

const { isAscii, transcode } = require('node:buffer');
const net = require('node:net');

const LENGTHS = 8;
const { exit } = process;

// Node 20 decodes UTF-8 three times as fast by way of UTF-16.
const decode = (bytes) => (isAscii(bytes) ? bytes.toString('latin1') : transcode(bytes, 'utf8', 'utf16le').toString('utf16le'));

function openChannel(fd, answer) {
    const socket = new net.Socket({ fd });
    let pieces = [];
    let received = 0;
    let needed = LENGTHS;

    function send({ text = '', ...header } = {}, sent = undefined) {
        const [head, body] = [Buffer.from(JSON.stringify(header)), Buffer.from(text)];
        const lengths = Buffer.alloc(LENGTHS);
        lengths.writeUInt32BE(head.length, 0);
        lengths.writeUInt32BE(body.length, 4);
        socket.write(Buffer.concat([lengths, head]));
        socket.write(body, sent);
    }

    socket.on('data', async (piece) => {
        pieces.push(piece);
        received += piece.length;
        if (received < needed) return;
        const frame = Buffer.concat(pieces);
        const headEnd = LENGTHS + frame.readUInt32BE(0);
        [pieces, needed] = [[frame], headEnd + frame.readUInt32BE(4)];
        if (received < needed) return;
        [pieces, received, needed] = [[], 0, LENGTHS]; // one request at a time, so nothing follows the frame
        socket.unref(); // lets Node notice a function that waits for nothing
        const reply = await answer(JSON.parse(frame.toString('utf8', LENGTHS, headEnd)), decode(frame.subarray(headEnd)));
        socket.ref();
        send(reply);
    });
    socket.on('close', () => exit(0));
    socket.on('error', () => exit(0));

    return { sendLast: (reply) => send(reply, () => exit(1)) };
}

module.exports = { openChannel };
