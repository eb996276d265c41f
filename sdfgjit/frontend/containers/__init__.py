"""Native containers: the lists, deques, dicts and sets that the traced code makes, kept in buffers of the program's.

`members` says how a member is stored, and `storage` what all containers share. `series`, `tables` and `nesting` have
the containers, `lists` and `ordering` further operations, and `making` the ways to make one.
"""
