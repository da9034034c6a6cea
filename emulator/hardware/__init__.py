"""Machines with flaws and limits: late timers, bandwidth, processors and queues."""
