//! The effective configuration of one `spark-submit` command.

use std::path::{Path, PathBuf};

use super::{
    conf_directory::SparkConfDirectory,
    options::SparkOptions,
    precedence::merge_properties,
    program::find_real_program,
    properties::{DEPLOY_MODE, MASTER, Properties},
    user::UserSource,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Jvm,
    Python,
    R,
}

pub struct SparkConfig {
    /// Spark's own `spark-submit`.
    pub program: PathBuf,
    pub options: SparkOptions,
    pub conf_directory: SparkConfDirectory,
    /// The effective value of each property.
    pub properties: Properties,
}

impl SparkConfig {
    pub fn load(program: &Path, options: SparkOptions) -> anyhow::Result<Self> {
        let program = find_real_program(program)?;
        let conf_directory = SparkConfDirectory::load(&program)?;
        let properties = merge_properties(&options, &conf_directory)?;

        Ok(Self {
            program,
            options,
            conf_directory,
            properties,
        })
    }

    /// Returns the trimmed value of `key`, or `""` if it is unset.
    pub fn get_property(&self, key: &str) -> &str {
        self.properties.get(key).map_or("", |value| value.trim())
    }

    /// Returns the value of `key`, unless it is unset or originates from `spark-defaults.conf`.
    pub fn get_explicit_property(&self, key: &str) -> Option<&str> {
        let value = self.properties.get(key)?;
        let is_default = self.options.get_conf(key).is_none()
            && self.conf_directory.defaults().get(key) == Some(value);
        (!is_default).then_some(value.trim())
    }

    pub fn is_cluster_mode(&self) -> bool {
        self.get_property(DEPLOY_MODE) == "cluster" || self.get_property(MASTER) == "yarn-cluster"
    }

    pub fn get_language(&self) -> Language {
        let path = self.options.get_application_path();
        match path.rsplit_once('.') {
            Some((_, "py")) => Language::Python,
            Some((_, "R" | "r")) => Language::R,
            None if path == "pyspark-shell" => Language::Python,
            _ => Language::Jvm,
        }
    }

    pub fn find_user_source(&self) -> UserSource<'_> {
        UserSource::find(
            &self.options,
            &self.properties,
            self.conf_directory.variables(),
        )
    }
}
