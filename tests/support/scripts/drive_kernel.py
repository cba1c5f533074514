"""Run by Windows' Python: start a kernel as Jupyter does, and print what each cell gave."""

import json
import sys
import threading

from jupyter_client.manager import start_new_kernel

name, *cells = sys.argv[1:]
manager, client = start_new_kernel(kernel_name=name, startup_timeout=120)
results = []


def note(message):
    content = message["content"]
    if content.get("text") == "sleeping\n":
        threading.Timer(0.5, manager.interrupt_kernel).start()
    elif content.get("name") == "stdout" or "ename" in content:
        results.append((content.get("text") or content["ename"]).strip())


for cell in cells:
    if cell == "INTERRUPT":
        cell = "import time; print('sleeping', flush=True); time.sleep(60)"
    client.execute_interactive(cell, output_hook=note, timeout=300)
client.stop_channels()
manager.shutdown_kernel()
print(json.dumps(results))
