//! `schedgate init`: writes an initial configuration, from a template or from running YARN and Kubernetes clusters.

mod capacity_scheduler;
mod kubernetes;
mod merge;
mod rbac;
mod rpc_settings;
mod site;
mod source;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use kubernetes::KubernetesSource;
use merge::MergedTree;
use source::SourceCluster;

use super::{output, usage_error::UsageError};
use crate::{
    federation::{ExportWeights, PolicyFormat},
    pb,
    queues::QueueConfig,
};

const SETTINGS_TEMPLATE: &str = include_str!("starter.toml");
/// The commented-out line of the template that sets the Hadoop files.
const HADOOP_CONF_LINE: &str = "# hadoop_conf = [\"/etc/hadoop/conf\"]";
const SETTINGS_FILE: &str = "schedgate.toml";
const POLICIES_FILE: &str = "federation-weights.xml";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate init
  schedgate init /etc/schedgate --from http://rm1.east:8088,http://rm2.east:8088 west=http://rm.west:8088
  schedgate init --from-kubeconfig k8s-east.kubeconfig --namespace batch --namespace root.etl=etl")]
pub struct Args {
    /// The output directory. Existing files are never overwritten
    #[arg(default_value = ".", value_name = "DIRECTORY")]
    output_directory: PathBuf,
    /// YARN clusters to read. Commas separate the ResourceManagers of one cluster [default ID: its cluster-id, or its host]
    #[arg(long, num_args = 1.., value_name = "[ID=]URL")]
    from: Vec<String>,
    /// A Kubernetes cluster, by the kubeconfig that the gateway will use; may be repeated [default ID: the file's name]
    #[arg(long, value_name = "[ID=]FILE")]
    from_kubeconfig: Vec<String>,
    /// The namespace for the jobs of a queue and its descendants; may be repeated [default: the kubeconfig's, for root]
    #[arg(long, value_name = "[QUEUE=]NAMESPACE", requires = "from_kubeconfig")]
    namespace: Vec<String>,
}

struct OutputFile {
    /// Relative to the output directory.
    path: String,
    content: Vec<u8>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let yarn_clusters = source::query_clusters(&args.from)?;
    let mut kubernetes_clusters = Vec::new();
    for value in &args.from_kubeconfig {
        kubernetes_clusters.push(KubernetesSource::query_cluster(value, &args.namespace)?);
    }
    let yarn_ids = yarn_clusters.iter().map(|cluster| cluster.id.as_str());
    check_unique_ids(yarn_ids.chain(kubernetes_clusters.iter().map(KubernetesSource::id)))?;

    let mut files = Vec::new();
    if !yarn_clusters.is_empty() {
        files = generate_hadoop_files(&yarn_clusters, &kubernetes_clusters);
    }
    files.extend(kubernetes_clusters.iter().map(|cluster| OutputFile {
        path: cluster.get_rbac_file_name(),
        content: cluster.build_rbac_yaml().into(),
    }));
    files.push(OutputFile {
        path: SETTINGS_FILE.into(),
        content: build_settings(&yarn_clusters, &kubernetes_clusters).into(),
    });

    write_files(&args.output_directory, &files)?;
    print_next_steps(&args, &kubernetes_clusters)
}

fn check_unique_ids<'a>(cluster_ids: impl Iterator<Item = &'a str>) -> Result<(), UsageError> {
    let mut seen_ids = BTreeSet::new();
    for id in cluster_ids {
        if !seen_ids.insert(id) {
            return Err(UsageError(format!(
                "two clusters have the id {id:?}: pass each as ID=URL or ID=FILE, or join one cluster's URLs with a comma"
            )));
        }
    }
    Ok(())
}

/// Writes `files` under `output_directory`. Writes nothing if any of them exists.
fn write_files(output_directory: &Path, files: &[OutputFile]) -> anyhow::Result<()> {
    for file in files {
        let path = output_directory.join(&file.path);
        ensure!(
            !path.exists(),
            "{} exists already: move it, or pass another directory",
            path.display()
        );
    }

    for file in files {
        let path = output_directory.join(&file.path);
        create_file(&path, &file.content)
            .with_context(|| format!("cannot write {}", path.display()))?;
        output::print_line(output::escape_control_chars(&format!(
            "wrote {}",
            path.display()
        )))?;
    }
    Ok(())
}

fn create_file(path: &Path, content: &[u8]) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    File::create_new(path)?.write_all(content)
}

fn print_next_steps(args: &Args, kubernetes_clusters: &[KubernetesSource]) -> anyhow::Result<()> {
    let settings_path = quote_path(&args.output_directory.join(SETTINGS_FILE))?;
    let mut message = "next, run".to_owned();

    for cluster in kubernetes_clusters {
        let rbac_path = quote_path(&args.output_directory.join(cluster.get_rbac_file_name()))?;
        message +=
            &format!("\nkubectl apply --filename {rbac_path}  # as the cluster's administrator");
    }
    if !args.from.is_empty() || !kubernetes_clusters.is_empty() {
        message += &format!("\nschedgate check --live --config {settings_path}");
    }
    message += &format!("\nschedgate serve --config {settings_path}");

    if !args.from.is_empty() {
        let policies_path = quote_path(&args.output_directory.join(POLICIES_FILE))?;
        message += &format!("\nschedgate policy import --type weighted-home {policies_path}");
    }

    output::print_note(&message);
    Ok(())
}

/// Quotes `path` for a POSIX shell.
fn quote_path(path: &Path) -> anyhow::Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

/// Generates the queue files and the routing policies of the YARN clusters `clusters`.
fn generate_hadoop_files(
    clusters: &[SourceCluster],
    kubernetes_clusters: &[KubernetesSource],
) -> Vec<OutputFile> {
    let mut tree = MergedTree::default();
    for cluster in clusters {
        tree.add_cluster(&cluster.id, &cluster.description);
    }
    tree.warn_of_leaf_conflicts();

    let queue_xml = match find_common_queue_xml(clusters) {
        Some(queue_xml) => queue_xml.clone(),
        None => capacity_scheduler::build_xml(&tree, clusters),
    };
    let mut files = vec![
        OutputFile {
            path: "hadoop/yarn-site.xml".into(),
            content: site::build_xml(clusters),
        },
        OutputFile {
            path: "hadoop/capacity-scheduler.xml".into(),
            content: queue_xml,
        },
    ];
    warn_if_invalid(&files);

    let mut policies = tree.build_policies();
    for policy in &mut policies {
        for cluster in kubernetes_clusters {
            cluster.add_router_weight(policy);
        }
    }
    let exported_policies = PolicyFormat::Xml.export_policies(&policies, ExportWeights::Normalized);
    for warning in &exported_policies.warnings {
        output::print_warning(warning);
    }
    files.push(OutputFile {
        path: POLICIES_FILE.into(),
        content: exported_policies.text.into(),
    });
    files
}

/// Returns the `capacity-scheduler.xml` that every cluster serves, which is more complete than a generated one.
/// Returns `None` if the files differ, or use absolute capacities, which describe one cluster and not the fleet.
fn find_common_queue_xml(clusters: &[SourceCluster]) -> Option<&Vec<u8>> {
    let queue_xml = clusters.first()?.description.configuration.as_ref()?;

    let is_common = clusters
        .iter()
        .all(|cluster| cluster.description.configuration.as_ref() == Some(queue_xml));
    let has_absolute_capacity = iter_queues(clusters)
        .flat_map(|queue| &queue.partitions)
        .any(|partition| partition.configured_min.starts_with('['));

    if is_common && !has_absolute_capacity {
        Some(queue_xml)
    } else {
        None
    }
}

fn iter_queues(clusters: &[SourceCluster]) -> impl Iterator<Item = &pb::Queue> {
    clusters
        .iter()
        .flat_map(|cluster| &cluster.description.queues)
}

/// Prints the diagnostics of `hadoop_files` if the gateway would reject them.
fn warn_if_invalid(hadoop_files: &[OutputFile]) {
    let config_files: Vec<_> = hadoop_files
        .iter()
        .map(|file| pb::ConfigFile {
            name: file.path.clone(),
            content: file.content.clone().into(),
        })
        .collect();

    if let Err(diagnostics) = QueueConfig::load(&config_files) {
        for diagnostic in diagnostics {
            output::print_warning(&format!("fix before starting the gateway: {diagnostic}"));
        }
    }
}

fn build_settings(
    yarn_clusters: &[SourceCluster],
    kubernetes_clusters: &[KubernetesSource],
) -> String {
    let mut settings = SETTINGS_TEMPLATE.to_owned();
    if !yarn_clusters.is_empty() {
        settings = settings.replace(HADOOP_CONF_LINE, "hadoop_conf = [\"hadoop\"]");
    }

    for cluster in yarn_clusters {
        let id = toml::Value::from(cluster.id.as_str());
        let urls = toml::Value::from(cluster.urls.clone());
        let rpc_lines = rpc_settings::build_lines(cluster);
        settings += &format!(
            "\n[[clusters]]\n\
             id = {id}\n\
             kind = \"yarn\"\n\
             urls = {urls}\n\
             {rpc_lines}\
             # For `schedgate run` and Spark: this cluster's configuration directory on the submitting machines.\n\
             # environment = {{ HADOOP_CONF_DIR = \"/etc/hadoop/conf\" }}\n"
        );
    }
    for cluster in kubernetes_clusters {
        settings += &cluster.build_settings_table();
    }
    settings
}
