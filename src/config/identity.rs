//! The product name and version that clients see.

/// Written as a name and a three-part version: `Dremio Server 25.2.0`.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Identity {
    pub name: String,
    pub version: [u32; 3],
}

impl Identity {
    /// Drill's C++ client reads the handshake reply into 1,024 bytes.
    const MAX_NAME_BYTES: usize = 128;

    pub fn version_text(&self) -> String {
        let [major, minor, patch] = self.version;
        format!("{major}.{minor}.{patch}")
    }

    fn parse(text: &str) -> Option<Self> {
        let (name, version) = text.trim().rsplit_once(' ')?;
        let parts: Option<Vec<u32>> = version.split('.').map(|part| part.parse().ok()).collect();
        (name.len() <= Self::MAX_NAME_BYTES).then_some(Self {
            name: name.to_owned(),
            version: parts?.try_into().ok()?,
        })
    }
}

impl Default for Identity {
    fn default() -> Self {
        Self {
            name: "Gangway (Dremio-compatible)".to_owned(),
            version: [25, 2, 0],
        }
    }
}

impl TryFrom<String> for Identity {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| {
            format!("{text:?} is not a short name and a version, like \"Dremio Server 25.2.0\"")
        })
    }
}
