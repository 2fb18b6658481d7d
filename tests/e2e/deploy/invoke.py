"""`make invoke`: each file in events/ through `sam local invoke`, which needs Docker."""

import argparse
import re
import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import yaml

from tests.e2e.deploy.commands import ROOT, SAM, build_environment
from tests.e2e.deploy.events import (
    EVENTS,
    EXPECTED,
    HOST_ARCHITECTURE,
    VARIABLE_PREFIXES,
    get_local_variables,
    start_services,
)

# This machine's name inside a container. The local host admits only names under localhost.
CONTAINER_HOST_NAME = "rillet.localhost"
BUILD = ROOT / ".aws-sam/invoke/build"
OVERRIDES = ["--parameter-overrides", f"Architecture={HOST_ARCHITECTURE}"]


def configure_local_services(host, template):
    """Give each function of a built template the local services. Returns their ports."""
    document = yaml.safe_load(template.read_text())
    ports = set()
    for function in host.functions:
        local = get_local_variables(host, function.logical_id)
        ports |= {int(port) for port in re.findall(r"//127\.0\.0\.1:(\d+)", str(local))}
        local = {
            name: value.replace("//127.0.0.1:", f"//{CONTAINER_HOST_NAME}:")
            for name, value in local.items()
        }
        properties = document["Resources"][function.logical_id]["Properties"]
        properties["Environment"] = {"Variables": local}
    template.write_text(yaml.safe_dump(document))
    return ports


def start_relay(listener, port):
    """Pass each connection on to this port of the loopback interface."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while client_socket := listener.accept()[0]:
                upstream_socket = socket.create_connection(("127.0.0.1", port))
                for ends in [(client_socket, upstream_socket), (upstream_socket, client_socket)]:
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def run_sam(*arguments, **options):
    # SAM lets the shell's variables win over the template's, and those may name a real model.
    env = {
        name: value
        for name, value in build_environment().items()
        if not name.startswith(VARIABLE_PREFIXES)
    }
    env |= {"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": "local"}
    env |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    return subprocess.run([SAM, *arguments, *OVERRIDES], cwd=ROOT, env=env, check=True, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bridge",
        metavar="ADDRESS",
        help="also listen on the address of Docker's bridge, usually 172.17.0.1. Docker Engine "
        "on Linux needs this, as its containers cannot reach 127.0.0.1; Docker Desktop does not",
    )
    bridge = parser.parse_args().bridge
    if not shutil.which("docker"):
        raise SystemExit("This needs Docker. `make test` runs the same events without it.")
    run_sam("build", "--build-dir", BUILD)
    template = BUILD / "template.yaml"
    with start_services() as (_, host):
        ports = configure_local_services(host, template)
        for port in ports if bridge else ():
            start_relay(socket.create_server((bridge, port)), port)
        for event in EVENTS:
            function, check = EXPECTED[event.stem]
            options = ["--template", template, "--add-host", f"{CONTAINER_HOST_NAME}:host-gateway"]
            result = run_sam(
                "local", "invoke", function, "-e", event, *options, stdout=subprocess.PIPE
            )
            try:
                check(result.stdout)
            except AssertionError as error:
                if not bridge:
                    error.add_note('On Linux, use: make invoke ARGS="--bridge 172.17.0.1"')
                raise
            print(f"{event.name}: {function} responded as expected")


if __name__ == "__main__":
    main()
