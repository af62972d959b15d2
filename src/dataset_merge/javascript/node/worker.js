// Holds the rows while users' functions work on them. It decides nothing: Python sends a request, and gets a reply.
'use strict';

const { Lines, openChannel } = require('./channel');
const { compile, describe, Refusal } = require('./functions');
const { asLines, isRow, keyView, noteHugeFields, revived, serialise, sketch } = require('./rows');
const { makeScope } = require('./scope');

/** A row's number among all that were loaded. A spread copies it, and JSON leaves it out. */
const ORIGIN = Symbol('origin');
const ROWS_AT_ONCE = 16;

const functions = {};
let scope;
let running = null;
let loaded = 0;
/** A result that the next function may be handed as it is. */
let held = [];

function heldRow(sent) {
    if (Array.isArray(sent)) return revived(sent[1], held[sent[0]]);
    return Object.isExtensible(held[sent]) ? held[sent] : { ...held[sent] };
}

const requests = {
    start({ sources, shared, custom, install }) {
        scope = makeScope({ persistedSharedObject: JSON.parse(shared), customInputData: custom, install });
        for (const [name, source] of Object.entries(sources)) {
            running = name;
            functions[name] = { call: compile(name, source, scope), given: [], result: [] };
        }
        running = null;
    },

    /** Each entry is a row, the index of a held row, or both where the row has been edited since. */
    load({ name }, text) {
        const [first, huge, { given }] = [loaded, new Set(), functions[name]];
        for (const sent of JSON.parse(text)) {
            if (typeof sent !== 'number') noteHugeFields(isRow(sent) ? sent : sent[1], huge);
            const row = isRow(sent) ? sent : heldRow(sent);
            row[ORIGIN] = loaded++;
            given.push(row);
        }
        return { first, huge: [...huge] };
    },

    async call({ name, context, withDiff, mustGiveRows, holds }) {
        const { Apify, customInputData, persistedSharedObject, diff } = scope;
        const user = functions[name];
        const { call, given } = user;
        [running, held, user.given, user.result] = [name, [], [], []];
        const result = await call(given, {
            Apify, ...context, customInputData, persistedSharedObject, ...(withDiff && { diff }),
        });
        if (mustGiveRows) {
            if (!Array.isArray(result)) {
                throw new Refusal(`it returned ${result === null ? 'null' : typeof result}, not an array of rows`);
            }
            const wrong = result.findIndex((row) => !isRow(row));
            if (wrong >= 0) throw new Refusal(`entry ${wrong} of the array that it returned is not an object`);
            user.result = result.slice(); // the function may keep the array, and this one is emptied as it is read
        }
        if (holds) held = user.result.slice();
        return { count: user.result.length };
    },

    read({ name, start, bytes, keyFields }) {
        const rows = functions[name].result;
        const [origins, views, text] = [[], [], new Lines()];
        running = name;
        for (let at = start; at < rows.length && text.size + 50 * origins.length < bytes; at = start + origins.length) {
            const some = rows.slice(at, at + ROWS_AT_ONCE);
            text.add(asLines(some, at, held.length ? sketch : undefined));
            for (const row of some) {
                const view = keyView(row, keyFields);
                if (view) views.push([origins.length, view]);
                origins.push(row[ORIGIN] ?? -1);
            }
            rows.fill(null, at, at + ROWS_AT_ONCE);
        }
        return { origins, views, text: text.bytes() };
    },

    shared: () => ({ text: serialise(scope.persistedSharedObject, 'persistedSharedObject') }),
};

const failure = (error) => ({ error: { function: running, ...describe(error) } });

const channel = openChannel(Number(process.argv[2]), async (request, text) => {
    try {
        return await requests[request.do](request, text);
    } catch (error) {
        return failure(error);
    }
});

process.on('uncaughtException', (error) => channel.sendLast(failure(error)));
process.on('beforeExit', () => channel.sendLast(failure(new Refusal('it returned a promise that never settles'))));
