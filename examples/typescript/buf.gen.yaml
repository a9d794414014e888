# Run `npm ci` first. The options let Node.js run the result without a compiler.
version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: gen
    opt: [target=ts, import_extension=ts, erasable_syntax=true]
