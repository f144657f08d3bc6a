"""Runs a cluster of real brokers under load and random faults, and checks what its clients saw.

    pip install --requirement tests/clients/requirements.txt
    python -m tests.faults --faults 300 --binary target/release/hutchmq

It needs Linux, `ip` and root's rights, which `unshare --map-root-user` can stand in for. The seed
fixes the faults, but not their timing against the brokers' work, so a failure may take several runs
to come back. A killed process leaves its unsynced writes to the kernel: a missing sync is for the
simulators to find.
"""
