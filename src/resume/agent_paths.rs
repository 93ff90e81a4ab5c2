//! Which of an application's paths are agents, for the services that wrap all of it.

/// While it is empty, any path may be an agent's.
#[derive(Clone, Debug, Default)]
pub(crate) struct AgentPaths(Vec<String>);

impl AgentPaths {
    pub(crate) fn add(&mut self, path: &str) {
        self.0.push(path.trim_matches('/').to_owned());
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|it| it == path.trim_matches('/'))
    }
}
