"""An MIT KDC, and the settings with which Hadoop and the gateway use it."""

import subprocess
from pathlib import Path
from typing import Self

from support import HOST, Process, allocate_port, install_packages, is_listening

REALM = "INTEROP.TEST"
# A gateway that has a cluster's credentials must authenticate its callers.
AUTH_SETTINGS = {"trusted_proxy": {"addresses": [HOST]}, "services": ["tests"], "administrators": ["tests"]}
AUTH_HEADERS = {"x-forwarded-user": "tests"}


def install_kdc() -> None:
    install_packages("krb5-kdc", "krb5-admin-server", "krb5-user")


class Kdc(Process):
    """`directory` contains krb5.conf and the keytabs. The keytab `yarn` has the principals of Hadoop's daemons."""

    def __init__(self, directory: Path) -> None:
        install_kdc()
        self._port = allocate_port()
        config_file = directory / "krb5.conf"
        self.jvm_option = f"-Djava.security.krb5.conf={config_file}"
        environment = {"KRB5_CONFIG": str(config_file), "KRB5_KDC_PROFILE": str(config_file)}
        super().__init__(["/usr/sbin/krb5kdc", "-n"], directory, environment)

        directory.mkdir()
        config_file.write_text(f"""[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[realms]
{REALM} = {{
  kdc = {HOST}:{self._port}
  kdc_listen = {HOST}:{self._port}
  kdc_tcp_listen = {HOST}:{self._port}
  database_name = {directory}/principals
  key_stash_file = {directory}/stash
}}
[logging]
kdc = STDERR
""")
        self.run_tool("/usr/sbin/kdb5_util", "create", "-s", "-P", "for tests only")
        self.add_principal("yarn/localhost", "yarn")
        self.add_principal("HTTP/localhost", "yarn")

    def __enter__(self) -> Self:
        self.start()
        self.wait_until(lambda: is_listening(self._port))
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def run_tool(self, *command: str | Path) -> None:
        subprocess.run(command, env=self.environment, check=True, capture_output=True)

    def add_principal(self, principal: str, keytab_name: str, max_lifetime: str = "1h") -> None:
        self.run_tool("/usr/sbin/kadmin.local", "addprinc", "-randkey", "-maxlife", max_lifetime, principal)
        self.run_tool("/usr/sbin/kadmin.local", "ktadd", "-k", self.directory / keytab_name, principal)

    def log_in(self, user: str) -> dict[str, str]:
        """Creates the principal `user`, runs `kinit`, and returns the environment that selects its ticket cache."""
        self.add_principal(user, user)
        ticket_cache = f"FILE:{self.directory}/{user}.tickets"
        self.run_tool("/usr/bin/kinit", "-k", "-t", self.directory / user, "-c", ticket_cache, user)
        return {"KRB5CCNAME": ticket_cache}

    def build_cluster_site(self) -> dict[str, object]:
        """Returns the settings of a YARN cluster that requires Kerberos, and whose administrator is `schedgate`."""
        keytab = self.directory / "yarn"
        site: dict[str, object] = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": f"HTTP/localhost@{REALM}",
            "hadoop.http.authentication.kerberos.keytab": keytab,
            "yarn.acl.enable": "true",
            "yarn.admin.acl": "yarn,schedgate",
        }
        for daemon in "resourcemanager", "nodemanager":
            site |= {f"yarn.{daemon}.principal": f"yarn/localhost@{REALM}", f"yarn.{daemon}.keytab": keytab}
        return site

    def build_gateway_environment(self) -> dict[str, str]:
        """Returns the environment of a gateway that logs in from the keytab `schedgate`."""
        return {
            "KRB5_CONFIG": f"{self.directory}/krb5.conf",
            "KRB5_CLIENT_KTNAME": f"{self.directory}/schedgate",
            "KRB5CCNAME": "MEMORY:schedgate",
        }
