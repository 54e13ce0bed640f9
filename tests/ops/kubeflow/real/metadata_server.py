"""Serves ML Metadata's own store over gRPC. Run it with a Python that has ml-metadata; `list` prints the artifacts."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.json_format import MessageToDict
from ml_metadata.metadata_store import metadata_store
from ml_metadata.metadata_store.pywrap.metadata_store_extension import metadata_store as native
from ml_metadata.proto import metadata_store_pb2

STATUSES = {status.value[0]: status for status in grpc.StatusCode}


class Forwarder(grpc.GenericRpcHandler):
    def __init__(self):
        config = metadata_store_pb2.ConnectionConfig()
        config.fake_database.SetInParent()  # SQLite in memory
        self.store = metadata_store.MetadataStore(config)

    def service(self, details):
        def call(request, context):
            method = getattr(native, details.method.rpartition("/")[2])
            reply, message, status = method(self.store._metadata_store, request)
            return context.abort(STATUSES[status], message.decode()) if status else reply

        return grpc.unary_unary_rpc_method_handler(call)


def serve():
    server = grpc.server(ThreadPoolExecutor(1), [Forwarder()])
    server.add_insecure_port("127.0.0.1:8080")
    server.start()
    server.wait_for_termination()


def print_artifacts():
    store = metadata_store.MetadataStore(metadata_store_pb2.MetadataStoreClientConfig(host="127.0.0.1", port=8080))
    print(json.dumps([MessageToDict(artifact) for artifact in store.get_artifacts()]))


if __name__ == "__main__":
    print_artifacts() if sys.argv[1:] == ["list"] else serve()
