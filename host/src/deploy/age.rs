//! Whether an agent is older than this program.

use dovetrace_shared::wire::facts;
use dovetrace_shared::wire::tagged::Capabilities;

use crate::stream::Facts;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How the agent with these facts falls short, in words that follow its name.
pub fn shortfall(known: &Facts) -> Option<String> {
    let bits = known.other.get(Capabilities::FACT).and_then(|bits| bits.parse().ok());
    let lacks: Vec<_> = Capabilities(bits.unwrap_or(0)).lacks(Capabilities::ours()).collect();
    let older = known.other.get(facts::AGENT).filter(|version| numbers(version) < numbers(VERSION));
    match older {
        _ if !lacks.is_empty() => Some(format!("is older, and cannot {}", lacks.join(", or "))),
        Some(version) => Some(format!("is version {version}, older than this {VERSION}")),
        None => None,
    }
}

fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-', '+']).map_while(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_falls_short_by_its_version_or_its_capabilities() {
        let of = |version: &str, bits: u64| {
            let other = [(facts::AGENT, version.into()), (Capabilities::FACT, bits.to_string())];
            let other = other.map(|(key, value)| (key.into(), value)).into();
            shortfall(&Facts { other, ..Facts::default() })
        };
        assert_eq!([of(VERSION, Capabilities::ours().0), of("10.0.0", u64::MAX)], [None, None]);
        assert!(of(VERSION, 0).unwrap().contains("cannot report stops"));
        assert!(of("0.0.9", u64::MAX).unwrap().contains("version 0.0.9"));
    }
}
