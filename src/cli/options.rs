//! The flags that set up an engine.

use std::path::PathBuf;

use clap::Args;

use super::Failure;
use crate::engine::{Builder, Engine};

#[derive(Args)]
pub(super) struct EngineOptions {
    /// A `.kdl` file, a folder of them or a built plan.
    pub path: PathBuf,
    /// Let `exec` sources run programs.
    #[arg(long)]
    allow_exec: bool,
    /// Where `file` sources are found from [default: the project's folder, or the plan's].
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// Keep the cache in Redis or Valkey, as in `redis://host:6379/0`.
    #[arg(long, value_name = "URL", env = "PROMPTPLAN_CACHE", hide_env_values = true)]
    cache: Option<String>,
    /// Keeps this project's entries apart from those of others in the same Redis.
    #[arg(long, value_name = "NAME", default_value = "default")]
    cache_namespace: String,
}

impl EngineOptions {
    pub fn builder(&self) -> Result<Builder, Failure> {
        let mut builder = Engine::builder(&self.path).allow_exec(self.allow_exec);
        if let Some(root) = &self.root {
            builder = builder.root(root);
        }
        match &self.cache {
            None => Ok(builder),
            #[cfg(feature = "redis")]
            Some(url) => Ok(builder.shared_cache(url, &self.cache_namespace)),
            #[cfg(not(feature = "redis"))]
            Some(_) => Err(Failure::Usage("`--cache` needs a build with the `redis` feature".to_owned())),
        }
    }
}
