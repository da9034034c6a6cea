"""The second DHT: namespaces that live in networks of the `kademlia` package.

Their traffic is not sealed, so only namespaces that the host's settings list go there. The package
runs on an asyncio thread of its own. This is imported only if such a namespace is set, and may
import the handle and what lies below it.
"""
