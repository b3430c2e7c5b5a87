//! File formats, encodings, overrides and variables.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Map, json};

use super::support::{
    build_file, collect_reasons, format_properties, format_xml_document, format_xml_property,
    load_config, parse_totals,
};
use crate::{
    pb::{self, ConfigFile, Finding},
    queues::{CAPACITY_SCHEDULER_PREFIX, EffectiveCapacities, PlacementRequest, QueueConfig},
};

const PROPERTIES: [(&str, &str); 6] = [
    ("root.queues", "café,b"),
    ("root.café.capacity", "33.3"),
    ("root.b.capacity", "66.7"),
    ("root.acl_submit_applications", " "),
    ("root.acl_administer_queue", " "),
    ("root.b.acl_submit_applications", " r&d"),
];

/// The observable result of loading files.
#[derive(Debug, PartialEq)]
struct LoadSummary {
    queues: Vec<pb::Queue>,
    /// Whether the user named `r&d` may submit to `b`.
    allows_user: bool,
    /// Whether a member of the group `r&d` may submit to `b`.
    allows_group: bool,
}

fn load_summary(files: &[ConfigFile]) -> Result<LoadSummary, Vec<Finding>> {
    let config = Arc::new(QueueConfig::load(files)?);
    let capacities =
        EffectiveCapacities::new(config.clone(), &parse_totals("memory=100g,vcores=100"));
    let can_submit = |user: &str, groups: &[String]| {
        config
            .place_job(&PlacementRequest {
                user,
                groups,
                queue: "b",
                job_name: "",
            })
            .is_ok()
    };

    Ok(LoadSummary {
        queues: config
            .iter_queues()
            .map(|queue| capacities.queue_to_proto(queue))
            .collect(),
        allows_user: can_submit("r&d", &[]),
        allows_group: can_submit("ann", &["r&d".to_owned()]),
    })
}

fn load_reference_summary() -> LoadSummary {
    load_summary(&[build_file(
        "reference.xml",
        format_xml_document(&format_xml_body()),
    )])
    .unwrap()
}

fn format_xml_body() -> String {
    PROPERTIES
        .map(|(key, value)| format_xml_property(key, value))
        .concat()
}

fn format_key_value_lines(separator: &str) -> String {
    PROPERTIES
        .map(|(key, value)| format!("{CAPACITY_SCHEDULER_PREFIX}{key}{separator}{value}\n"))
        .concat()
}

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(to_bytes)
        .collect()
}

fn encode_latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

/// Asserts that `text` produces the reference result in every Unicode encoding and with every line ending.
#[track_caller]
fn assert_matches_reference(text: &str) {
    let expected = load_reference_summary();
    for (encoding, bytes) in [
        ("UTF-8", text.as_bytes().to_vec()),
        (
            "BOM and CRLF",
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        ),
        ("CR", text.replace('\n', "\r").into_bytes()),
        ("UTF-16LE", encode_utf16(text, u16::to_le_bytes)),
        ("UTF-16BE", encode_utf16(text, u16::to_be_bytes)),
    ] {
        let actual = load_summary(&[build_file("any", bytes)]);
        assert_eq!(actual.as_ref(), Ok(&expected), "{encoding}: {text}");
    }
}

#[test]
fn reference_file_produces_expected_queues_and_acls() {
    let summary = load_reference_summary();

    assert_eq!(summary.queues[1].path, "root.café");
    assert_eq!(summary.queues[1].max_applications, Some(3330));
    assert!(!summary.allows_user);
    assert!(summary.allows_group);
}

#[test]
fn xml_variants_match_reference() {
    let body = format_xml_body();
    let prolog = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE configuration>\n";
    assert_matches_reference(&format!("{prolog}{}", format_xml_document(&body)));

    let with_comments = body
        .replace("33.3", "33<!-- <value>1</value> -->.3")
        .replace("66.7", "<![CDATA[66.7]]>");
    assert_matches_reference(&format_xml_document(&with_comments));

    let with_padded_names = body
        .replace("<name>", "<name>\n  ")
        .replace("</value>", "</value><description>x</description>");
    assert_matches_reference(&format_xml_document(&with_padded_names));

    let with_attributes = PROPERTIES.map(|(key, value)| {
        let value = value.replace('&', "&#38;");
        format!("<property name='{CAPACITY_SCHEDULER_PREFIX}{key}' value='{value}'/>")
    });
    assert_matches_reference(&format_xml_document(&with_attributes.concat()));
}

#[test]
fn key_value_variants_match_reference() {
    assert_matches_reference(&format!(
        "# copied from Ambari\n\n{}",
        format_key_value_lines("=")
    ));
    assert_matches_reference(&format_key_value_lines(" = "));
}

#[test]
fn json_variants_match_reference() {
    let members: Map<_, _> = PROPERTIES
        .iter()
        .map(|(key, value)| (format!("{CAPACITY_SCHEDULER_PREFIX}{key}"), json!(value)))
        .collect();
    let mut members_with_number = members.clone();
    members_with_number[&format!("{CAPACITY_SCHEDULER_PREFIX}root.b.capacity")] = json!(66.7);
    let final_flags: Map<_, _> = members
        .keys()
        .map(|key| (key.clone(), json!("true")))
        .collect();
    let name_value_pairs: Vec<_> = members
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect();

    let ambari_configuration = json!({
        "Clusters": {"desired_config": {"type": "capacity-scheduler", "properties": members}}
    });
    let ambari_blueprint = json!({"configurations": [{
        "capacity-scheduler": {"properties": members, "properties_attributes": {"final": final_flags}}
    }]});
    let emr_classifications = json!([
        {"Classification": "capacity-scheduler", "Properties": members_with_number},
        {"Classification": "spark-defaults", "Properties": {format!("{CAPACITY_SCHEDULER_PREFIX}root.queues"): "x"}},
    ]);
    let scheduler_conf = json!({"property": name_value_pairs});

    for document in [
        ambari_configuration,
        ambari_blueprint,
        emr_classifications,
        scheduler_conf,
    ] {
        assert_matches_reference(&serde_json::to_string_pretty(&document).unwrap());
    }
}

#[test]
fn load_uses_encoding_from_xml_declaration() {
    let expected = load_reference_summary();
    let document = format_xml_document(&format_xml_body());
    let declare_encoding =
        |encoding: &str| format!("<?xml version='1.0' encoding='{encoding}'?>{document}");

    for bytes in [
        encode_latin1(&declare_encoding("windows-1252")),
        encode_latin1(&declare_encoding("ISO-8859-1")),
        declare_encoding("UTF-16").into(),
    ] {
        let actual = load_summary(&[build_file("declared", bytes)]);
        assert_eq!(actual.as_ref(), Ok(&expected));
    }
}

#[test]
fn load_rejects_undeclared_latin1() {
    let bytes = encode_latin1(&format_key_value_lines("="));
    let diagnostics = load_summary(&[build_file("undeclared", bytes)]).unwrap_err();
    assert_eq!(diagnostics[0].reason, "MALFORMED_FILE");
}

#[test]
fn load_reports_line_of_unparsable_file() {
    let nested_entities = "<?xml version='1.0'?>\n<!DOCTYPE configuration [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;'>]><configuration/>";
    let deep_nesting = format!("<configuration>{}", "<a>".repeat(100_000));
    let with_include = format_xml_document("<xi:include href='other.xml'/>");

    for (content, expected_reason, expected_line) in [
        ("", "UNKNOWN_FORM", 0),
        (
            "Configurations:\n  - Classification: capacity-scheduler",
            "UNKNOWN_FORM",
            1,
        ),
        ("<?xml version='1.0'?>\n<allocations/>", "UNKNOWN_FORM", 2),
        (
            "{\"scheduler\": {\"schedulerInfo\": {\"capacity\": 100}}}",
            "UNKNOWN_FORM",
            0,
        ),
        ("{\n\"a\": 1,\n}", "MALFORMED_FILE", 3),
        (
            "<configuration>\n<property>\n</configuration>",
            "MALFORMED_FILE",
            3,
        ),
        ("<configuration>\n<property/>\n", "MALFORMED_FILE", 3),
        ("<property/>\n<property/>", "MALFORMED_FILE", 2),
        (
            "<configuration>\n&nbsp;</configuration>",
            "MALFORMED_FILE",
            2,
        ),
        (&deep_nesting, "MALFORMED_FILE", 1),
        (nested_entities, "ENTITY_NOT_ALLOWED", 2),
        (&with_include, "INCLUDE_NOT_ALLOWED", 2),
    ] {
        let diagnostics = QueueConfig::load(&[build_file("invalid", content)]).unwrap_err();
        let diagnostic = &diagnostics[0];

        assert_eq!(
            collect_reasons(&diagnostics),
            [expected_reason],
            "{diagnostic}"
        );
        assert_eq!(diagnostic.line, expected_line, "{diagnostic}");
        let lists_formats = diagnostic.message.contains("EMR's classification JSON");
        assert_eq!(lists_formats, expected_reason == "UNKNOWN_FORM");
    }
}

#[test]
fn last_non_empty_property_is_effective_unless_earlier_is_final() {
    let format_factor = |value: &str| format_xml_property("root.b.user-limit-factor", value);
    let final_factor = format_factor("2").replace("</value>", "</value><final>true</final>");
    let variables = format_xml_property("base", "4") + &format_xml_property("name", "base");

    for (first, second, expected_factor, expected_reasons) in [
        (
            format_factor("2"),
            format_factor("3"),
            3.0,
            vec!["DUPLICATE_KEY"],
        ),
        (format_factor("2"), format_factor("2"), 2.0, vec![]),
        (format_factor("2"), format_factor(""), 2.0, vec![]),
        (final_factor, format_factor("3"), 2.0, vec!["FINAL_KEY"]),
        (variables, format_factor("${${name}}.5"), 4.5, vec![]),
        (
            String::new(),
            format_factor("${env.CARGO_PKG_VERSION_MAJOR:-7}"),
            7.0,
            vec![],
        ),
    ] {
        let files = [
            build_file(
                "first.xml",
                format_xml_document(&(format_xml_body() + &first)),
            ),
            build_file("second.xml", format_xml_document(&second)),
        ];

        let summary = load_summary(&files).unwrap();
        assert_eq!(
            summary.queues[2].user_limit_factor, expected_factor,
            "{first} {second}"
        );

        let config = QueueConfig::load(&files).unwrap();
        assert_eq!(
            collect_reasons(config.diagnostics()),
            expected_reasons,
            "{first} {second}"
        );
    }
}

#[test]
fn load_reads_neither_environment_nor_disk() {
    let one_leaf = "root.queues=a;root.a.capacity=100";

    let properties =
        format!("{one_leaf};root.a.default-node-label-expression=${{env.CARGO_PKG_NAME}}");
    let config = load_config(&properties).unwrap();
    assert_eq!(
        config.iter_queues().nth(1).unwrap().default_partition,
        "${env.CARGO_PKG_NAME}"
    );
    assert_eq!(
        collect_reasons(config.diagnostics()),
        ["UNDEFINED_VARIABLE"]
    );

    let properties =
        format!("{one_leaf};mapping-rule-format=json;mapping-rule-json-file=Cargo.toml");
    let diagnostics = load_config(&properties).unwrap_err();
    assert_eq!(collect_reasons(&diagnostics), ["INCLUDE_NOT_ALLOWED"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn corrupted_file_loads_or_returns_error(
        position: prop::sample::Index,
        removed_count in 0..40_usize,
        inserted_bytes: Vec<u8>,
        is_xml: bool,
    ) {
        let properties = "root.queues=a;root.a.capacity=[memory=1Gi];\
            root.a.user-settings.x.weight=1;queue-mappings=u:x:a";
        let mut bytes = if is_xml {
            format_xml_document(&format_xml_body()).into_bytes()
        } else {
            format_properties(properties).into_bytes()
        };
        let start = position.index(bytes.len());
        let end = bytes.len().min(start + removed_count);
        bytes.splice(start..end, inserted_bytes.into_iter().take(3));

        match load_summary(&[build_file("corrupted", bytes)]) {
            Ok(summary) => prop_assert_eq!(&summary.queues[0].path, "root"),
            Err(diagnostics) => prop_assert_eq!(diagnostics[0].severity(), pb::Severity::Error),
        }
    }
}
