"""The server: `rpc` and `web` answer calls, `registry` holds the maps, and `monitor` measures them."""
