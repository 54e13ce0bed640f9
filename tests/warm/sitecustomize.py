"""Hands a starting `txst` command or Kubeflow task over to server.py, and ends as that does.

Python imports this first in every process that has its folder on PYTHONPATH. `python -m txst` is left alone, so
`txst models reproduce` still shows that a cold process, with another hash seed, gives the same weights.
"""

import json
import os
import signal
import socket
import sys

MODULES = ("kfp.dsl.executor_main", "txst.ops.kubeflow.local_run")


def hand_over(words):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["TXST_WARM"])
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps([words, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        replies = connection.makefile()
        process = int(replies.readline())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: os.kill(process, number))
        os._exit(int(replies.readline() or 137))


arguments = [word for place, word in enumerate(sys.orig_argv[1:]) if (place, word) != (0, "-u")] + ["", ""]
if "TXST_WARM" in os.environ and (
    os.path.basename(arguments[0]) == "txst" or (arguments[0] == "-m" and arguments[1] in MODULES)
):
    hand_over(arguments[:-2])
