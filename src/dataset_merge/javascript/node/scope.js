// The names that users' functions can see. The SDK takes half a second and 100 MB, so it loads on first use.
'use strict';

const { spawnSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { createRequire, isBuiltin } = require('node:module');
const { join } = require('node:path');

function lazily(load) {
    let real;
    const loaded = () => (real ??= load());
    return new Proxy({}, {
        get: (_, key) => loaded()[key],
        set: (_, key, value) => Reflect.set(loaded(), key, value),
        has: (_, key) => key in loaded(),
        ownKeys: () => Reflect.ownKeys(loaded()),
        getPrototypeOf: () => Object.getPrototypeOf(loaded()),
        getOwnPropertyDescriptor: (_, key) => {
            const found = Reflect.getOwnPropertyDescriptor(loaded(), key);
            return found && { ...found, configurable: true };
        },
    });
}

function makeScope({ install: { folder, command }, ...values }) {
    const requireThere = createRequire(join(folder, 'package.json'));

    function userRequire(name) {
        if (!isBuiltin(name) && !existsSync(join(folder, 'node_modules'))) {
            const { status, stderr } = spawnSync(command[0], command.slice(1), { encoding: 'utf8' });
            if (status !== 0) throw new Error(stderr?.trim().split('\n').at(-1));
        }
        return requireThere(name);
    }

    let fastDiff;
    const diff = (...given) => (fastDiff ??= userRequire('fast-diff'))(...given);
    for (const constant of ['INSERT', 'DELETE', 'EQUAL']) {
        Object.defineProperty(diff, constant, { get: () => userRequire('fast-diff')[constant] });
    }
    return {
        require: Object.assign(userRequire, { resolve: requireThere.resolve, cache: requireThere.cache }),
        Apify: lazily(() => userRequire('apify')),
        log: lazily(() => userRequire('@apify/log').default),
        diff,
        ...values,
    };
}

module.exports = { makeScope };
