// What JSON does to a row on its way between Python and a function, and how that is made up for.
'use strict';

const { randomUUID } = require('node:crypto');
const { Refusal } = require('./functions');

const BETWEEN_ROWS = randomUUID();

const isRow = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

function hasHugeNumber(value) {
    if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
    if (typeof value !== 'object') return false;
    const waiting = [value];
    while (waiting.length) {
        const holder = waiting.pop();
        for (const key in holder) {
            const part = holder[key];
            if (typeof part === 'object') waiting.push(part);
            else if (hasHugeNumber(part)) return true;
        }
    }
    return false;
}

/** Walking the values is several times cheaper than searching the text. */
function noteHugeFields(row, names) {
    for (const name in row) if (hasHugeNumber(row[name])) names.add(name);
}

/** A key's value in a form that survives JSON, so that a Date or NaN counts as it would in one process. */
function forTheKey(value) {
    if (typeof value === 'object') return typeof value?.toJSON === 'function' ? JSON.stringify(value) : value;
    const survives = typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value);
    return survives || value === undefined ? value : String(value);
}

const own = (row, name) => (name in Object.prototype && !Object.hasOwn(row, name) ? undefined : row[name]);

const step = (holder, name) => (typeof holder === 'object' && holder !== null ? own(holder, name) : undefined);

/** A name that the row lacks is tried as a path. */
const column = (row, name) => (Object.hasOwn(row, name) ? row[name] : name.split('.').reduce(step, row));

/** As JSON, those of the key's columns for which the row's own JSON would not do. Others may have lost digits here. */
function keyView(row, names) {
    const unfit = names.filter((name) => forTheKey(column(row, name)) !== column(row, name));
    return unfit.length ? JSON.stringify(Object.fromEntries(unfit.map((name) => [name, forTheKey(column(row, name))]))) : null;
}

/** For the steps between two functions. The second gets the values themselves, so none need be fit for JSON yet. */
function sketch(value) {
    try {
        return JSON.stringify(value);
    } catch {
        const met = new WeakSet();
        return JSON.stringify(value, (_, part) => {
            if (typeof part !== 'object' || part === null) return typeof part === 'bigint' ? String(part) : part;
            return met.has(part) ? null : met.add(part) && part;
        });
    }
}

/** Gives an edited row back the values, such as a Date, of the fields that the edits left alone. */
function revived(edited, original) {
    for (const name of Object.keys(edited)) {
        const value = own(original, name);
        if (typeof value !== 'string' && sketch(value) === JSON.stringify(edited[name])) edited[name] = value;
    }
    return edited;
}

const describe = (which) => (typeof which === 'number' ? `row ${which} of its result` : which);

function serialise(value, which, stringify = JSON.stringify) {
    let text;
    try {
        text = stringify(value);
    } catch (error) {
        throw new Refusal(`${describe(which)} cannot be written as JSON (${error.message.split('\n')[0]})`);
    }
    if (text?.[0] !== '{') throw new Refusal(`${describe(which)} is not an object once it is written as JSON`);
    return text;
}

const isPlain = (row) => Object.getPrototypeOf(row) === Object.prototype && row.toJSON === undefined;

/** One call for several rows is far quicker than one for each. A word that no row can hold shows where they end. */
function asLines(rows, firstNumber, stringify) {
    try {
        if (rows.every(isPlain)) {
            const spaced = [];
            for (const row of rows) spaced.push(BETWEEN_ROWS, row);
            return JSON.stringify(spaced).replaceAll(`,"${BETWEEN_ROWS}",`, '\n').slice(BETWEEN_ROWS.length + 4, -1);
        }
    } catch {
        // one at a time, then, which names the row
    }
    return rows.map((row, at) => serialise(row, firstNumber + at, stringify)).join('\n');
}

module.exports = { asLines, isRow, keyView, noteHugeFields, revived, serialise, sketch };
