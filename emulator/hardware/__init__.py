"""Machines with flaws and limits: late timers, bandwidth, processors and queues.

A flaw follows from the seed and only ever adds delay or drops a datagram; with none set, a machine
acts as the engine's plain one. It may import the engine, the fleet and the scenario.
"""
