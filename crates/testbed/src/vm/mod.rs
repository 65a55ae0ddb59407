//! A node in a virtual machine, whose kernel enforces AppArmor or SELinux. It is emulated, and so slow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use berth_api::Module;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cluster::PATIENCE;
use crate::node_config::{self, address, name, pod_subnet};
use crate::process::{self, Daemon};
use crate::{API_ADDRESS, Cluster, NodeOptions, Runtimes, objects, tools, wait};

/// The folder with QEMU, the kernel and the root file system, which is made on first use.
pub fn files() -> Result<PathBuf> {
    const SCRIPT: &str = include_str!("build.sh");
    let runtimes = Runtimes::Current.install()?;
    let build = |folder: &Path| {
        process::output_blocking(
            tools::on_machine_network("bash")
                .args(["-c", SCRIPT, "build"])
                .arg(folder)
                .arg(&runtimes),
        )
        .map(drop)
    };
    tools::once(
        &format!(
            "vm-{}",
            berth_api::Digest::of([SCRIPT, &runtimes.to_string_lossy()])
        ),
        build,
    )
}

/// One of the virtual machine's programs, run on this machine inside that root. It needs root.
pub fn program(path: &str) -> Result<Command> {
    let mut command = Command::new("chroot");
    command.arg(files()?.join("root")).arg(path);
    Ok(command)
}

/// A running virtual node. Dropping it cuts the power, and its disk stays.
pub struct Machine {
    n: u16,
    _qemu: Daemon,
}

impl Cluster {
    /// Boots `node<n>` in a virtual machine, and waits until it is `Ready` in this boot.
    pub async fn machine_up(&self, n: u16, module: Module) -> Result<Machine> {
        let files = tokio::task::block_in_place(files)?;
        let (disk, job) = (
            self.node_dir(n).with_extension("root"),
            self.node_dir(n).with_extension("job"),
        );
        if !disk.exists() {
            self.fill_machine(n, module).await?;
            process::output(
                self.command("cp")
                    .arg("--sparse=always")
                    .arg(files.join("root.img"))
                    .arg(&disk),
                "",
            )
            .await?;
            let mut pack = self.command("mke2fs");
            process::output(
                pack.args(["-q", "-t", "ext4", "-O", "^has_journal", "-d"])
                    .arg(self.node_dir(n))
                    .arg(&job)
                    .arg("1G"),
                "",
            )
            .await?;
            let network = format!(
                "tuntap add {0} mode tap\nlink set {0} master br0 up\nroute add {1} via {2}\n",
                name(n),
                pod_subnet(n),
                address(n)
            );
            process::output(self.command("ip").args(["-batch", "-"]), &network).await?;
        }
        let boot_of = |node: &serde_json::Value| node["status"]["nodeInfo"]["bootID"].clone();
        let earlier = self.nodes().find(&name(n)).await?.as_ref().map(boot_of);

        let qemu = files.join("qemu");
        let mut command = self.command(qemu.join("usr/bin/qemu-system-x86_64"));
        let libraries =
            ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|folder| qemu.join(folder));
        command
            .env("QEMU_MODULE_DIR", libraries[0].join("qemu"))
            .env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
        command
            .arg("-L")
            .arg(qemu.join("usr/share/qemu"))
            .arg("-L")
            .arg(qemu.join("usr/share/seabios"));
        command.args(
            "-accel tcg -machine q35 -cpu qemu64 -m 2048 -nodefaults -display none -serial stdio -no-reboot".split(' '),
        );
        // With random addresses, the emulator would translate each program anew every time it starts.
        let flags = "console=ttyS0 quiet panic=-1 root=/dev/nvme0n1 rootwait rw init=/init audit=1 \
            mitigations=off init_on_alloc=0 norandmaps";
        command
            .arg("-kernel")
            .arg(files.join("vmlinuz"))
            .args(["-append", &format!("{flags} lsm={}", module.word())]);
        command.args(["-device", "nvme,serial=disk"]);
        for (id, image) in [(1, disk), (2, job)] {
            command.args([
                "-drive",
                &format!(
                    "if=none,id=d{id},format=raw,cache=unsafe,file={}",
                    image.display()
                ),
            ]);
            command.args(["-device", &format!("nvme-ns,drive=d{id},nsid={id}")]);
        }
        command.args([
            "-netdev",
            &format!("tap,id=net,ifname={},script=no,downscript=no", name(n)),
        ]);
        command.args([
            "-device",
            &format!("virtio-net-pci,netdev=net,romfile=,mac=02:00:00:00:01:{n:02x}"),
        ]);
        let mut qemu = Daemon::spawn(&name(n), command.as_std_mut(), &self.logs())?;

        wait::until(&format!("node{n} to boot"), PATIENCE * 2, async || {
            if let Err(ended) = qemu.ensure_running() {
                return Ok(Some(Err(ended)));
            }
            let node = self.nodes().get(&name(n)).await?;
            Ok((Some(boot_of(&node)) != earlier
                && objects::condition(&node, "Ready")["status"] == "True")
                .then_some(Ok(())))
        })
        .await??;
        Ok(Machine { n, _qemu: qemu })
    }

    /// Fills the node's folder, which the guest sees as `/job`.
    async fn fill_machine(&self, n: u16, module: Module) -> Result<()> {
        let dir = self.node_dir(n);
        node_config::boot_command(self, n, &NodeOptions::default(), &[], "")?;
        let runtime = format!("enable_selinux = {}", module == Module::Selinux);
        let containerd = node_config::containerd(Path::new("/job"), false)
            .replace("disable_apparmor = true", &runtime);
        let vars = format!(
            "NODE_NAME={}\nNODE_ADDRESS={}\nGATEWAY={API_ADDRESS}\nCLUSTER_DIR='{}'\n",
            name(n),
            address(n),
            self.dir().display()
        );
        for (file, content) in [
            ("containerd.toml", containerd),
            ("vars", vars),
            ("boot.sh", include_str!("boot.sh").into()),
        ] {
            fs::write(dir.join(file), content)?;
        }
        for (index, image) in fs::read_to_string(dir.join("images"))?.lines().enumerate() {
            fs::copy(image, dir.join(format!("{index}.tar")))?;
        }
        let kubelet = tools::install(&self.options.kubernetes)?.join("kubelet");
        process::output(
            self.command("cp")
                .arg("-rL")
                .arg(self.dir().join("pki"))
                .arg(kubelet)
                .arg(dir),
            "",
        )
        .await
        .map(drop)
    }
}

impl Machine {
    /// Runs a shell script in the guest, and gives its output. It is an error if the script fails.
    pub async fn run(&self, script: &str) -> Result<String> {
        let talk = async {
            let mut stream = TcpStream::connect((address(self.n), 2323)).await?;
            stream
                .write_all(
                    format!("(set -e\n{script}\n) </dev/null 2>&1 && printf ok; exit\n").as_bytes(),
                )
                .await?;
            let mut output = Vec::new();
            stream.read_to_end(&mut output).await?;
            anyhow::Ok(String::from_utf8_lossy(&output).into_owned())
        };
        let output = tokio::time::timeout(PATIENCE, talk)
            .await
            .context("the guest does not answer")??;
        ensure!(
            output.ends_with("ok"),
            "`{script}` failed in the guest: {output}"
        );
        Ok(output[..output.len() - 2].into())
    }
}
