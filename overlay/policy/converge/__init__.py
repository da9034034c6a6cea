"""Applies a policy's operators until nothing is left to repair.

`passes` repeats them, within the bound of Couch and Chiarini's Maelstrom theorem. `paths` carries
them to a file system, `settle` brings one path to their fixed point in memory, and `neighbours`
drops the edits that other files would defeat. `commands` and `hooks` run programs. The result
never depends on the order of the assertions, and an operator that fails changes nothing. This
package reaches the host only through the interfaces of `overlay.policy.system`.
"""
