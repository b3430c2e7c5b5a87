//! Creates a cgroup v2 for each instance, which limits its memory and contains all of its processes.
//!
//! A cgroup with controllers for its children may have no processes of its own. So the agent moves itself into a child
//! of its delegated cgroup, and creates the instances' cgroups as siblings of that child.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
    time::Duration,
};

use anyhow::{Context, ensure};

const AGENT_CGROUP_NAME: &str = "agent";
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The cgroup that was delegated to the agent.
pub struct CgroupRoot {
    directory: PathBuf,
    has_memory_controller: bool,
}

impl CgroupRoot {
    /// Acquires the agent's cgroup. It is treated as delegated if the agent is its only process, and may write to it.
    pub fn from_own_cgroup() -> anyhow::Result<Self> {
        let directory = find_own_cgroup().context("no cgroup v2 hierarchy is mounted")?;
        let pids = read_file(&directory, "cgroup.procs")?;
        ensure!(
            pids.trim() == process::id().to_string(),
            "the agent shares the cgroup {} with other processes",
            directory.display()
        );

        let agent_directory = directory.join(AGENT_CGROUP_NAME);
        fs::create_dir_all(&agent_directory)
            .with_context(|| format!("cannot create {}", agent_directory.display()))?;
        join_cgroup(&agent_directory)?;

        let controllers = read_file(&directory, "cgroup.controllers")?;
        let has_memory_controller = controllers.split_whitespace().any(|name| name == "memory");
        if has_memory_controller {
            write_file(&directory, "cgroup.subtree_control", "+memory")?;
        }
        Ok(Self {
            directory,
            has_memory_controller,
        })
    }

    pub fn has_memory_controller(&self) -> bool {
        self.has_memory_controller
    }

    pub fn create_child(&self, name: &str, memory_mb: i64) -> anyhow::Result<Cgroup> {
        let directory = self.directory.join(name);
        fs::create_dir(&directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let cgroup = Cgroup { directory };

        if self.has_memory_controller {
            cgroup.limit_memory(memory_mb)?;
        }
        Ok(cgroup)
    }
}

/// The cgroup of one instance. Dropping it removes it, if it is empty.
pub struct Cgroup {
    directory: PathBuf,
}

impl Cgroup {
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn was_oom_killed(&self) -> bool {
        self.read_counter("memory.events", "oom_kill") > 0
    }

    /// Kills the remaining processes, and waits until they have exited. Does nothing before Linux 5.14.
    pub async fn kill_processes(&self) {
        while self.read_counter("cgroup.events", "populated") > 0
            && write_file(&self.directory, "cgroup.kill", "1").is_ok()
        {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn limit_memory(&self, memory_mb: i64) -> anyhow::Result<()> {
        write_file(&self.directory, "memory.max", &format!("{memory_mb}M"))?;
        // Otherwise the kernel kills one process, and the others may continue with a partial result.
        write_file(&self.directory, "memory.oom.group", "1")?;

        // This file exists only if the kernel accounts for swap.
        if self.directory.join("memory.swap.max").exists() {
            write_file(&self.directory, "memory.swap.max", "0")?;
        }
        Ok(())
    }

    /// Reads a file with lines of the form `KEY VALUE`. A missing file or key counts as 0.
    fn read_counter(&self, file_name: &str, key: &str) -> u64 {
        let text = read_file(&self.directory, file_name).unwrap_or_default();
        text.lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or(0)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.directory);
    }
}

/// Moves this process into the cgroup at `directory`.
pub fn join_cgroup(directory: &Path) -> anyhow::Result<()> {
    write_file(directory, "cgroup.procs", "0")
}

fn find_own_cgroup() -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
    let mount_point = mounts.lines().find_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let mount_point = fields.next()?;
        (fields.next()? == "cgroup2").then_some(mount_point)
    })?;

    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path = memberships
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))?;
    Some(Path::new(mount_point).join(path))
}

fn read_file(directory: &Path, name: &str) -> anyhow::Result<String> {
    let path = directory.join(name);
    fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}

fn write_file(directory: &Path, name: &str, value: &str) -> anyhow::Result<()> {
    let path = directory.join(name);
    fs::write(&path, value).with_context(|| format!("cannot write {value} to {}", path.display()))
}
