// Turns a user's text into a function, and a failure into a sentence with the line in that text.
'use strict';

const vm = require('node:vm');

const USER_LINE = /user-code\/(\w+):(\d+)/;

/** A fault that we found in what a function did, as opposed to one that it threw. */
class Refusal extends Error {}

function compiles(source) {
    try {
        return Boolean(new vm.Script(source));
    } catch {
        return false;
    }
}

/** Gives the text to evaluate, or throws a syntax error. */
function parse(name, source) {
    const filename = `user-code/${name}`;
    const expression = `(${source.replace(/[\s;]+$/, '')}\n)`; // "function (items) {}" is no statement
    const code = compiles(expression) ? expression : source;
    new vm.Script(code, { filename }); // unlike eval, it gives the line of a syntax error
    return `${code}\n//# sourceURL=${filename}`;
}

function compile(name, source, scope) {
    // eval, as in the original: sloppy mode, and the value of the last statement
    const evaluate = new Function(...Object.keys(scope), 'return eval(arguments[arguments.length - 1])');
    const made = evaluate(...Object.values(scope), parse(name, source));
    if (typeof made !== 'function') throw new Refusal(`it is ${typeof made}, not a function`);
    return made;
}

function describe(error) {
    if (error instanceof Refusal) return { message: error.message };
    const [, name, line] = USER_LINE.exec(error?.stack) ?? [];
    let message;
    try {
        message = error instanceof Error ? `${error.name}: ${error.message}` : `A thrown value: ${typeof error === 'string' ? error : JSON.stringify(error)}`;
    } catch {
        message = 'it threw an object that is not an Error';
    }
    const thrown = error instanceof Error ? error.name : 'A thrown value';
    return { message, thrown, ...(line && { function: name, line: Number(line) }) };
}

Error.stackTraceLimit = 50;

module.exports = { compile, describe, parse, Refusal };
