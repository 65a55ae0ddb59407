//! Further versions of the image that the example sensor runs.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::host::BUSYBOX_PROGRAM;
use crate::image::{self, Config, Entry};
use crate::{BUSYBOX, Cluster};

/// Another name of [`BUSYBOX`]. The runtime reports either one for a container, so that does not show an update.
pub const NEXT_SENSOR: &str = "localhost/busybox:next";
/// An image whose shell fails at once.
pub const CRASHING_SENSOR: &str = "localhost/busybox:crashing";

impl Cluster {
    /// Gives both to `node<n>`.
    pub async fn load_sensors(&self, n: u16) -> Result<()> {
        let tag = ["ctr", "--namespace", "k8s.io", "images", "tag", "--force"];
        self.node_exec(n, &[&tag[..], &[BUSYBOX, NEXT_SENSOR]].concat())
            .await?;
        let folder = tempfile::tempdir()?;
        let (shell, archive) = (folder.path().join("sh"), folder.path().join("image.tar"));
        std::fs::write(&shell, "#!/bin/busybox false\n")?;
        let files = [
            Entry::file("/bin/busybox", BUSYBOX_PROGRAM, 0o755),
            Entry::file("/bin/sh", shell, 0o755),
        ];
        let config = Config {
            entrypoint: vec!["/bin/sh".into()],
            user: None,
            path: Some("/bin".into()),
            labels: BTreeMap::new(),
        };
        tokio::task::block_in_place(|| image::pack(CRASHING_SENSOR, &files, &config, &archive))?;
        self.load_image(n, &archive).await
    }
}
