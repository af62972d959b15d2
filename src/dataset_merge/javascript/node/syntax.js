// Reads {name: source} on standard input, and prints the syntax error of each that has one. It runs none of them.
'use strict';

const { readFileSync } = require('node:fs');
const { describe, parse } = require('./functions');

const errors = [];
for (const [name, source] of Object.entries(JSON.parse(readFileSync(0, 'utf8')))) {
    try {
        parse(name, source);
    } catch (error) {
        errors.push({ function: name, ...describe(error) });
    }
}
console.log(JSON.stringify(errors));
