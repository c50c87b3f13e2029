// Runs Perfetto's trace processor, as its web UI ships it, on the requests on standard input.
// Usage: node engine.js FOLDER, where FOLDER holds engine_bundle.js and its .wasm files.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

// The engine expects a web worker, and fetches its WebAssembly with a blocking request.
class XMLHttpRequest {
  open(_method, url) {
    this.response = fs.readFileSync(path.join(folder, path.basename(url)));
  }
  send() {}
}
const worker = {
  XMLHttpRequest, TextDecoder, TextEncoder, Uint8Array, crypto, performance, setTimeout,
  console: new console.Console(process.stderr),
  location: { href: "" },
  WorkerGlobalScope: {},
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: fs.readFileSync(0) }));
