//! The append-only list of field and enum numbers.

use std::fmt::Write;

use indexmap::IndexMap;

use super::Result;

#[derive(Debug)]
pub struct Numbers {
    scopes: IndexMap<String, IndexMap<String, u32>>,
    text: String,
}

impl Numbers {
    /// Reads lines of the form `Message.field = 2`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut scopes = IndexMap::<String, IndexMap<String, u32>>::new();
        let lines = text.lines().map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (scope, name, number) =
                entry(line).ok_or_else(|| format!("expected `Message.field = 2`: {line}"))?;
            let scope = scopes.entry(scope.to_owned()).or_default();
            if scope.contains_key(name) || scope.values().any(|&taken| taken == number) {
                return Err(format!("this name or number is already taken: {line}"));
            }
            scope.insert(name.to_owned(), number);
        }
        let text = text.to_owned();
        Ok(Self { scopes, text })
    }

    /// The frozen number, or else the next one, which is then appended. A new scope starts at `first`.
    pub fn assign(&mut self, scope: &str, name: &str, first: u32) -> u32 {
        let taken = self.scopes.entry(scope.to_owned()).or_default();
        if let Some(&number) = taken.get(name) {
            return number;
        }
        let number = taken.values().max().map_or(first, |last| last + 1);
        taken.insert(name.to_owned(), number);
        if !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        let _ = writeln!(self.text, "{scope}.{name} = {number}");
        number
    }

    /// The names and numbers that the scope once had, and that must never be used again.
    pub fn retired<'n>(
        &self,
        scope: &str,
        in_use: impl Iterator<Item = &'n str>,
    ) -> Vec<(&str, u32)> {
        let in_use: Vec<_> = in_use.collect();
        let entries = self.scopes.get(scope).into_iter().flatten();
        let entries = entries.map(|(name, &number)| (name.as_str(), number));
        entries.filter(|(name, _)| !in_use.contains(name)).collect()
    }

    /// The file as it was read, with the new numbers appended.
    pub fn text(&self) -> &str {
        &self.text
    }
}

fn entry(line: &str) -> Option<(&str, &str, u32)> {
    let (path, number) = line.split_once('=')?;
    let (scope, name) = path.trim().rsplit_once('.')?;
    Some((scope, name, number.trim().parse().ok()?))
}
