//! Checks the files that are derived from the protos: the API reference, and the service config for clients.

use std::{
    collections::{BTreeSet, HashMap},
    env, fs,
    path::Path,
};

use prost_reflect::{
    EnumDescriptor, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor,
    ServiceDescriptor,
};
use prost_types::method_options::IdempotencyLevel;
use schedgate::pb;
use serde_json::Value;

const PACKAGE: &str = "schedgate.v1";
const REWRITE_COMMAND: &str = "SCHEDGATE_REWRITE=1 cargo test --test it reference::";

fn is_safe_to_retry(method: &MethodDescriptor) -> bool {
    let options = method.method_descriptor_proto().options.as_ref();
    let is_idempotent = options
        .is_some_and(|options| options.idempotency_level() != IdempotencyLevel::IdempotencyUnknown);

    // LeaseJobs always has a request id.
    is_idempotent || method.name() == "LeaseJobs"
}

/// Renders the elements of one proto file as Markdown.
struct FileRenderer {
    /// The leading comment of each element on one line, by its path in the file descriptor.
    comments: HashMap<Vec<i32>, String>,
}

impl FileRenderer {
    fn new(file: &FileDescriptor) -> Self {
        let source_code_info = &file.file_descriptor_proto().source_code_info;

        let mut comments = HashMap::new();
        for location in source_code_info.iter().flat_map(|info| &info.location) {
            if let Some(comment) = &location.leading_comments {
                let tokens: Vec<_> = comment.split_whitespace().collect();
                comments.insert(location.path.clone(), tokens.join(" "));
            }
        }
        Self { comments }
    }

    fn get_comment(&self, path: &[i32]) -> &str {
        self.comments
            .get(path)
            .expect("every element of the protos has a comment")
    }

    fn render_service(&self, service: &ServiceDescriptor) -> String {
        let comment = self.get_comment(service.path());
        let mut markdown = format!("\n## {}\n\n{comment}\n", service.name());
        for method in service.methods() {
            markdown += &self.render_method(&method);
        }
        markdown
    }

    fn render_method(&self, method: &MethodDescriptor) -> String {
        let name = method.name();
        let comment = self.get_comment(method.path());
        let retry_symbol = if is_safe_to_retry(method) { " ↻" } else { "" };

        // A request or a response may be defined in another file than its service.
        let render_own_fields = |message: MessageDescriptor, prefix| {
            Self::new(&message.parent_file()).render_fields(&message, prefix)
        };
        let request_fields = render_own_fields(method.input(), "← ");
        let response_fields = render_own_fields(method.output(), "→ ");
        format!("\n### {name}\n\n{comment}{retry_symbol}\n\n{request_fields}{response_fields}")
    }

    fn render_message(&self, message: &MessageDescriptor) -> String {
        let comment = self.get_comment(message.path());
        let fields = self.render_fields(message, "");
        format!("\n### {}\n\n{comment}\n\n{fields}", message.name())
    }

    fn render_fields(&self, message: &MessageDescriptor, prefix: &str) -> String {
        let mut markdown = String::new();
        for field in message.fields() {
            let field_type = format_field_type(&field);
            let comment = self.get_comment(field.path());
            markdown += &format!("- {prefix}`{}` ({field_type}): {comment}\n", field.name());
        }
        markdown
    }

    fn render_enum(&self, descriptor: &EnumDescriptor) -> String {
        let comment = self.get_comment(descriptor.path());
        let mut markdown = format!("\n### {}\n\n{comment}\n\n", descriptor.name());
        for value in descriptor.values() {
            markdown += &format!("- `{}`: {}\n", value.name(), self.get_comment(value.path()));
        }
        markdown
    }
}

fn format_link(name: &str) -> String {
    format!("[{name}](#{})", name.to_lowercase())
}

fn format_field_type(field: &FieldDescriptor) -> String {
    let name = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            return format!(
                "map to {}",
                format_field_type(&entry.map_entry_value_field())
            );
        }
        Kind::Message(message) if message.package_name() == PACKAGE => format_link(message.name()),
        Kind::Message(message) => message.name().into(),
        Kind::Enum(descriptor) => format_link(descriptor.name()),
        scalar => format!("{scalar:?}"),
    };

    match field.containing_oneof() {
        Some(oneof) if oneof.is_synthetic() => format!("optional {name}"),
        Some(oneof) => format!("{name}, one of `{}`", oneof.name()),
        None if field.is_list() => format!("list of {name}"),
        None => name,
    }
}

fn render_index_row(service: &ServiceDescriptor) -> String {
    let links: Vec<_> = service
        .methods()
        .map(|method| format_link(method.name()))
        .collect();
    format!("| `{}` | {} |\n", service.name(), links.join(", "))
}

/// Returns the names of the messages that are the type of some field. Only these get a section under "Types".
fn list_field_message_names() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for message in pb::POOL.all_messages() {
        for field in message.fields() {
            if let Kind::Message(field_type) = field.kind() {
                names.insert(field_type.name().to_owned());
            }
        }
    }
    names
}

fn render_reference() -> String {
    let field_message_names = list_field_message_names();
    let mut index_rows = String::new();
    let mut service_sections = String::new();
    let mut type_sections = BTreeSet::new();

    for file in pb::POOL
        .files()
        .filter(|file| file.package_name() == PACKAGE)
    {
        let renderer = FileRenderer::new(&file);
        for service in file.services() {
            index_rows += &render_index_row(&service);
            service_sections += &renderer.render_service(&service);
        }
        for message in file.messages() {
            if field_message_names.contains(message.name()) {
                type_sections.insert(renderer.render_message(&message));
            }
        }
        for descriptor in file.enums() {
            type_sections.insert(renderer.render_enum(&descriptor));
        }
    }

    format!(
        "# API\n\n<!-- Generated from proto/ by `{REWRITE_COMMAND}`. -->\n\n\
         The package is `{PACKAGE}`. ← marks a field of the request, and → one of the response. ↻ marks the calls that \
         the [service config](clients.md#retries) retries.\n\n\
         | Service | Calls |\n|---|---|\n{index_rows}{service_sections}\n## Types\n{}",
        String::from_iter(type_sections)
    )
}

#[test]
fn api_reference_matches_protos() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/api.md");
    let expected = render_reference();
    if env::var_os("SCHEDGATE_REWRITE").is_some() {
        fs::write(&path, &expected).unwrap();
    }

    let is_current = fs::read_to_string(&path).is_ok_and(|actual| actual == expected);
    assert!(is_current, "docs/api.md is stale. Run: {REWRITE_COMMAND}");
}

#[test]
fn service_config_retries_exactly_the_safe_methods() {
    let config_json = include_str!("../../deploy/grpc-service-config.json");
    let config: Value = serde_json::from_str(config_json).unwrap();
    let mut retried_methods = BTreeSet::new();
    for method_config in config["methodConfig"].as_array().unwrap() {
        for name in method_config["name"].as_array().unwrap() {
            let service = name["service"].as_str().unwrap();
            let method = name["method"].as_str().unwrap();
            retried_methods.insert(format!("{service}.{method}"));
        }
    }

    let mut safe_methods = BTreeSet::new();
    for service in pb::POOL.services() {
        for method in service.methods().filter(is_safe_to_retry) {
            safe_methods.insert(method.full_name().to_owned());
        }
    }

    assert_eq!(retried_methods, safe_methods);
}
