//! A place's resources, as `labgrid-client env` lists them, and the SOURCEs that they give.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use serde::Deserialize;
use yaml_serde::Value;

use crate::link::Error;

/// The source of a place that is given none.
pub const DEFAULT_SOURCE: &str = "console:place";

/// Whether a source or a login stands for one of the place's resources.
pub fn is_of_place(way: &str) -> bool {
    split(way).is_some()
}

/// Reads `KIND:place[/NAME]`.
fn split(way: &str) -> Option<(&str, Option<&str>)> {
    let (kind, rest) = way.split_once(':')?;
    let name = match rest.strip_prefix("place")? {
        "" => None,
        rest => Some(rest.strip_prefix('/')?),
    };
    matches!(kind, "serial" | "console" | "ssh").then_some((kind, name))
}

#[derive(Deserialize)]
struct Environment {
    targets: BTreeMap<String, Resources>,
}

/// Each is a map from its class to its arguments.
#[derive(Deserialize)]
pub struct Resources {
    resources: Vec<BTreeMap<String, Value>>,
}

/// The arguments of a `NetworkSerialPort` or a `NetworkService`.
#[derive(Deserialize)]
struct Endpoint {
    name: Option<String>,
    #[serde(alias = "address")]
    host: String,
    port: Option<u16>,
    speed: Option<u32>,
    protocol: Option<String>,
    #[serde(default)]
    username: String,
}

impl Resources {
    pub fn read(yaml: &str) -> anyhow::Result<Self> {
        let environment: Environment =
            yaml_serde::from_str(yaml).context("cannot read what `labgrid-client env` prints")?;
        environment.targets.into_values().next().context("`labgrid-client env` lists no place")
    }

    /// The SOURCE that `KIND:place[/NAME]` stands for.
    pub fn source(&self, way: &str) -> anyhow::Result<String> {
        let Some((kind, name)) = split(way) else { return Ok(way.into()) };
        let class = if kind == "ssh" { "NetworkService" } else { "NetworkSerialPort" };
        let Endpoint { host, port, speed, protocol, username, .. } =
            self.endpoint(class, name).with_context(|| format!("`{way}` leads nowhere"))?;
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        if kind == "ssh" {
            let user = if username.is_empty() { username } else { username + "@" };
            return Ok(format!("ssh://{user}{host}:{}", port.unwrap_or(22)));
        }
        let absent = || Error::Unreachable("the exporter does not see the serial port".into());
        let (protocol, port) = (protocol.unwrap_or("rfc2217".into()), port.ok_or_else(absent)?);
        let baud = speed.map(|speed| format!("@{speed}")).unwrap_or_default();
        Ok(format!("{kind}:{protocol}://{host}:{port}{baud}"))
    }

    /// Without a name, it is the only one or the one called `default`, as in labgrid.
    fn endpoint(&self, class: &str, name: Option<&str>) -> anyhow::Result<Endpoint> {
        let all = self.resources.iter().filter_map(|resource| resource.get(class));
        let mut all: Vec<_> = all.map(Endpoint::deserialize).collect::<Result<_, _>>()?;
        let names: Vec<_> = all.iter().map(|it| it.name.as_deref().unwrap_or(class)).collect();
        let named = names.iter().position(|&it| it == name.unwrap_or("default"));
        match named.or((name.is_none() && all.len() == 1).then_some(0)) {
            Some(index) => Ok(all.swap_remove(index)),
            None if all.is_empty() => bail!("the place has no {class}: give the board a `source`"),
            None => bail!("put one of these names after `place/`: {}", names.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: &str = "targets:\n  rig:\n    resources:\n\
        \x20   - NetworkPowerPort: {host: pdu, index: 1, model: rest}\n\
        \x20   - NetworkSerialPort: {name: default, host: lab, port: 4001, speed: 921600}\n\
        \x20   - NetworkSerialPort: {name: trace, host: moxa, port: 950, protocol: raw}\n\
        \x20   - NetworkSerialPort: {name: usb, host: lab, port: null, speed: 9600}\n\
        \x20   - NetworkService: {address: 'fd00::7', username: root}\n";

    #[test]
    fn each_resource_gives_its_source_or_the_reason_why_not() {
        let resources = Resources::read(PLACE).unwrap();
        for (way, expected) in [
            ("console:place", "console:rfc2217://lab:4001@921600"),
            ("serial:place/trace", "serial:raw://moxa:950"),
            ("ssh:place", "ssh://root@[fd00::7]:22"),
            ("ssh:placebo", "ssh:placebo"),
            ("serial:place/usb", "the exporter does not see the serial port"),
            ("serial:place/uart", "put one of these names after `place/`: default, trace, usb"),
        ] {
            let found = resources.source(way).unwrap_or_else(|it| it.root_cause().to_string());
            assert_eq!(found, expected);
        }
        let bare = Resources::read("targets: {rig: {resources: []}}").unwrap();
        assert!(format!("{:#}", bare.source(DEFAULT_SOURCE).unwrap_err()).contains("`source`"));
    }
}
