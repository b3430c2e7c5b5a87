//! Loads arbitrary text as the legacy or JSON mapping rules of a valid queue tree.

#![no_main]

libfuzzer_sys::fuzz_target!(|rules: &str| check_mapping_rules(rules));

fn check_mapping_rules(rules: &str) {
    let (rule_format, rules_key) = if rules.starts_with('{') {
        ("json", "mapping-rule-json")
    } else {
        ("legacy", "queue-mappings")
    };
    let properties = [
        ("root.queues", "default,etl,users"),
        ("root.default.capacity", "1w"),
        ("root.etl.capacity", "1w"),
        ("root.users.capacity", "1w"),
        ("root.users.auto-queue-creation-v2.enabled", "true"),
        ("mapping-rule-format", rule_format),
        (rules_key, rules),
    ];

    let mut xml = String::from("<configuration>");
    for (key, value) in properties {
        xml += &format!("<property><name>yarn.scheduler.capacity.{key}</name>");
        xml += &format!("<value><![CDATA[{value}]]></value></property>");
    }
    xml += "</configuration>";

    schedgate_fuzz::check_config_file(xml.into_bytes());
}
