//! Reading files and directories from disk, and loading the result without the disk.

use std::{fs, path::Path};

use super::support::{
    collect_reasons, format_properties, format_xml_document, format_xml_property,
};
use crate::queues::{CAPACITY_SCHEDULER_PREFIX, PlacementRequest, QueueConfig, read_config_paths};

fn write_file(directory: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn read_config_paths_snapshots_directory_without_secrets() {
    let temporary_directory = tempfile::tempdir().unwrap();
    let directory = temporary_directory.path().to_owned();
    let core_site = [
        format_xml_property("fs.s3a.secret.key", "hunter2"),
        format_xml_property("share", "25"),
    ];
    let scheduler = [
        format_xml_property("root.queues", "a,b"),
        "<xi:include href='parts/a.xml'><xi:fallback><property name='share' value='1'/></xi:fallback></xi:include>\n".into(),
        format!("<xi:include href='absent.xml'><xi:fallback>{}</xi:fallback></xi:include>\n", format_xml_property("root.b.capacity", "75")),
        format_xml_property("root.b.default-node-label-expression", "${env.CARGO_PKG_NAME}"),
        format_xml_property(&format!("{CAPACITY_SCHEDULER_PREFIX}mapping-rule-format"), "json"),
        format_xml_property(&format!("{CAPACITY_SCHEDULER_PREFIX}mapping-rule-json-file"), "rules.json"),
    ];
    let included = [
        format_xml_property("root.a.capacity", "${share}"),
        format_xml_property("root.a.stat", "STOPPED"),
    ];
    let rules = r#"{"rules": [{"type": "user", "matches": "*", "policy": "custom", "customPlacement": "root.b"}]}"#;
    write_file(
        &directory,
        "core-site.xml",
        format_xml_document(&core_site.concat()),
    );
    write_file(&directory, "hdfs-site.xml", "not XML");
    write_file(
        &directory,
        "capacity-scheduler.xml",
        format_xml_document(&scheduler.concat()),
    );
    write_file(
        &directory,
        "parts/a.xml",
        format_xml_document(&included.concat()),
    );
    write_file(&directory, "rules.json", rules);

    let files = read_config_paths(std::slice::from_ref(&directory)).unwrap();
    drop(temporary_directory);
    for file in &files {
        assert!(!String::from_utf8_lossy(&file.content).contains("hunter2"));
    }

    let config = QueueConfig::load(&files).unwrap();
    assert_eq!(
        config.get_queue("root.b").unwrap().default_partition,
        "schedgate"
    );

    let request = PlacementRequest {
        user: "ann",
        ..Default::default()
    };
    assert_eq!(&*config.place_job(&request).unwrap().queue, "root.b");

    let [diagnostic] = config.diagnostics() else {
        panic!("{:?}", config.diagnostics())
    };
    assert_eq!(Path::new(&diagnostic.file), directory.join("parts/a.xml"));
    assert_eq!(diagnostic.line, 3);
    assert_eq!(diagnostic.reason, "UNKNOWN_KEY");
}

#[test]
fn read_config_paths_rejects_unreadable_paths_and_invalid_includes() {
    let temporary_directory = tempfile::tempdir().unwrap();
    let directory = temporary_directory.path();
    let format_include = |href: &str| format_xml_document(&format!("<xi:include href='{href}'/>"));
    write_file(directory, "one.xml", format_include("two.xml"));
    write_file(directory, "two.xml", format_include("./one.xml"));
    write_file(directory, "dangling.xml", format_include("absent.xml"));
    write_file(
        directory,
        "remote.xml",
        format_include("http://localhost/queues.xml"),
    );
    write_file(
        directory,
        "many.xml",
        format_xml_document(&"<xi:include href='empty.xml'/>".repeat(1000)),
    );
    write_file(directory, "empty.xml", format_xml_document(""));

    for (name, expected_reason) in [
        ("one.xml", "INCLUDE_CYCLE"),
        ("dangling.xml", "UNREADABLE_FILE"),
        ("remote.xml", "INCLUDE_NOT_ALLOWED"),
        ("many.xml", "TOO_LARGE"),
        ("absent.xml", "UNREADABLE_FILE"),
        ("", "UNREADABLE_FILE"),
    ] {
        let diagnostics = read_config_paths(&[directory.join(name)]).unwrap_err();
        assert_eq!(collect_reasons(&diagnostics), [expected_reason], "{name}");
    }
}

#[test]
fn read_config_paths_rejects_invalid_bytes_from_variable_or_rule_file() {
    let temporary_directory = tempfile::tempdir().unwrap();
    let directory = temporary_directory.path();
    write_file(
        directory,
        "variables.txt",
        b"yarn.acl.enable=true\nname=caf\xe9\n",
    );
    write_file(
        directory,
        "rules.json",
        b"{\"rules\": [], \"comment\": \"caf\xe9\"}",
    );
    let paths = [
        directory.join("variables.txt"),
        directory.join("queues.txt"),
    ];

    write_file(directory, "queues.txt", format_properties("root.queues=a"));
    assert!(read_config_paths(&paths).is_ok());

    for properties in [
        "root.queues=${name}",
        "mapping-rule-format=json;mapping-rule-json-file=rules.json",
    ] {
        write_file(directory, "queues.txt", format_properties(properties));
        let diagnostics = read_config_paths(&paths).unwrap_err();
        assert_eq!(
            collect_reasons(&diagnostics),
            ["MALFORMED_FILE"],
            "{properties}"
        );
    }
}
