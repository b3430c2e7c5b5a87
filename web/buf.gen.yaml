version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: node_modules/.api
    opt: [target=dts, json_types=true, import_extension=js]
