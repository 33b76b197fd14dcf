"""Register Capsa with an agent's client, and check what is registered."""

from capsa.clients.checks import Registration, check_registrations
from capsa.clients.install import SetupReport, connect, remove, set_up

__all__ = ["Registration", "SetupReport", "check_registrations", "connect", "remove", "set_up"]
