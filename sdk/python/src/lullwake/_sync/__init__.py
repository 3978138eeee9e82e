"""The synchronous client. All but runtime.py is generated."""
