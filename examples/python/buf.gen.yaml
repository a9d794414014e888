# Needs protoc and grpc_python_plugin on PATH. The code needs the packages
# protobuf and grpcio, and gen/ on PYTHONPATH.
version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - protoc_builtin: python
    out: gen
  - protoc_builtin: pyi
    out: gen
  - local: grpc_python_plugin
    out: gen
