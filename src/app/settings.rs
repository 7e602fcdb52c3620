//! What the window remembers between launches, in a versioned JSON file that is replaced atomically.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use eframe::egui::ThemePreference;
use serde::{Deserialize, Serialize};

use super::graph_view::Preferences;
use super::session::Session;

/// Version 1 had no session, and neither the Tables nor the Passes pane.
const VERSION: u32 = 2;
const MOST_RECENT_FILES: usize = 10;
pub const SMALLEST_WINDOW: [f32; 2] = [720.0, 480.0];

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThemeChoice {
    System,
    Light,
    Dark,
}

impl From<ThemeChoice> for ThemePreference {
    fn from(choice: ThemeChoice) -> ThemePreference {
        match choice {
            ThemeChoice::System => ThemePreference::System,
            ThemeChoice::Light => ThemePreference::Light,
            ThemeChoice::Dark => ThemePreference::Dark,
        }
    }
}

/// A page of the dock below the canvas.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pane {
    Run,
    Tensor,
    Compare,
    Source,
    Problems,
    Tables,
    Passes,
}

impl Pane {
    pub const ALL: [Pane; 7] =
        [Pane::Run, Pane::Tensor, Pane::Compare, Pane::Source, Pane::Tables, Pane::Passes, Pane::Problems];
}

/// A pane at the edge of the window.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct PaneLayout {
    pub open: bool,
    pub size: f32,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    version: u32,
    pub theme: ThemeChoice,
    pub scale: f32,
    pub window_size: [f32; 2],
    pub maximized: bool,
    pub outline: PaneLayout,
    pub details: PaneLayout,
    pub dock: PaneLayout,
    pub pane: Pane,
    pub graph: Preferences,
    /// The newest first.
    pub recent: Vec<PathBuf>,
    pub session: Session,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            version: VERSION,
            theme: ThemeChoice::System,
            scale: 1.0,
            window_size: [1440.0, 900.0],
            maximized: false,
            outline: PaneLayout { open: true, size: 230.0 },
            details: PaneLayout { open: true, size: 350.0 },
            dock: PaneLayout { open: false, size: 340.0 },
            pane: Pane::Run,
            graph: Preferences::default(),
            recent: Vec::new(),
            session: Session::default(),
        }
    }
}

impl Settings {
    pub fn remember_file(&mut self, path: &Path) {
        // JSON cannot hold a path that is not Unicode.
        if path.to_str().is_some() {
            self.recent.retain(|known| known != path);
            self.recent.insert(0, path.to_owned());
            self.recent.truncate(MOST_RECENT_FILES);
        }
    }

    pub fn set_scale(&mut self, scale: f32) {
        self.scale = ((scale * 10.0).round() / 10.0).clamp(0.5, 3.0);
    }

    /// Brings numbers that were edited by hand back to where the window is usable.
    fn within_limits(mut self) -> Settings {
        self.set_scale(self.scale);
        self.window_size = [0, 1].map(|axis| self.window_size[axis].clamp(SMALLEST_WINDOW[axis], 8192.0));
        self.recent.truncate(MOST_RECENT_FILES);
        self
    }
}

/// The file behind the settings. The default keeps nothing.
#[derive(Default)]
pub struct SettingsFile {
    path: Option<PathBuf>,
    saved: Settings,
    /// What the user should be told about reading it.
    pub notice: Option<String>,
}

impl SettingsFile {
    pub fn of_user() -> SettingsFile {
        let path = dirs::config_dir().map(|folder| folder.join("tensorscope").join("settings.json"));
        path.map(SettingsFile::read).unwrap_or_default()
    }

    pub fn read(path: PathBuf) -> SettingsFile {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }

        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return SettingsFile { path: Some(path), ..SettingsFile::default() };
            }
            Err(error) => return unused(format!("{} cannot be read: {error}.", path.display())),
        };
        if serde_json::from_slice::<Header>(&bytes).is_ok_and(|header| header.version > VERSION) {
            return unused(format!("{} is from a newer tensorscope, and is left as it is.", path.display()));
        }
        match serde_json::from_slice::<Settings>(&bytes) {
            Ok(settings) => {
                // What an earlier version lacks has its default by now.
                let saved = Settings { version: VERSION, ..settings.within_limits() };
                SettingsFile { path: Some(path), saved, notice: None }
            }
            Err(damage) => {
                let aside = path.with_extension("json.damaged");
                if let Err(error) = std::fs::rename(&path, &aside) {
                    return unused(format!("{} is damaged, and cannot be set aside: {error}.", path.display()));
                }
                let notice = format!("The file was damaged ({damage}), and is set aside as {}.", aside.display());
                SettingsFile { path: Some(path), ..unused(notice) }
            }
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.saved
    }

    /// Writes `settings` if they have changed, with the work that another window has saved meanwhile. After one
    /// failure it stops trying.
    pub fn save(&mut self, settings: &mut Settings) -> Result<()> {
        if *settings == self.saved {
            return Ok(());
        }
        let Some(path) = self.path.take() else { return Ok(()) };
        if let Ok(bytes) = std::fs::read(&path)
            && let Ok(Settings { session, .. }) = serde_json::from_slice(&bytes)
            && session != self.saved.session
        {
            settings.session.take_in(session);
        }
        write_atomically(&path, settings).with_context(|| path.display().to_string())?;
        self.path = Some(path);
        self.saved = settings.clone();
        Ok(())
    }
}

/// The defaults, which are never saved, and why.
fn unused(why: String) -> SettingsFile {
    SettingsFile { notice: Some(why), ..SettingsFile::default() }
}

/// Unlike an export it does not wait for the disk, since the UI thread calls it. A link stays a link.
fn write_atomically(path: &Path, settings: &Settings) -> Result<()> {
    let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().context("the path has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec_pretty(settings)?)?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (tempfile::TempDir, PathBuf, SettingsFile) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("settings.json");
        std::fs::write(&path, text).unwrap();
        let file = SettingsFile::read(path.clone());
        (folder, path, file)
    }

    #[test]
    fn missing_and_unknown_fields_and_absurd_numbers_are_tolerated() {
        let (_folder, _, file) =
            read(r#"{"version": 1, "theme": "dark", "scale": 90, "window_size": [0, 700], "x": 1}"#);
        let expected =
            Settings { theme: ThemeChoice::Dark, scale: 3.0, window_size: [720.0, 700.0], ..Settings::default() };
        assert_eq!((file.settings(), &file.notice), (&expected, &None));
    }

    #[test]
    fn version_1_keeps_all_that_it_had() {
        let old = serde_json::json!({
            "version": 1, "theme": "light", "scale": 1.5, "window_size": [1300.0, 800.0], "maximized": true,
            "outline": {"open": false, "size": 200.0}, "details": {"open": true, "size": 400.0},
            "dock": {"open": true, "size": 250.0}, "pane": "source", "recent": ["a.tflite", "b.pb"],
            "graph": {
                "style": {"direction": "Right", "groups": false, "names": true, "attributes": true, "edge_labels": false},
                "folding": false, "minimap": false, "wheel_zooms": true
            }
        });
        let (_folder, path, mut file) = read(&old.to_string());
        assert_eq!(file.notice, None);
        let mut settings = file.settings().clone();
        settings.session.front = Some(0);
        file.save(&mut settings).unwrap();
        let mut new: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert_eq!(new["version"], 2);
        new["version"] = 1.into();
        new.as_object_mut().unwrap().remove("session").unwrap();
        assert_eq!(new, old);
    }

    #[test]
    fn a_damaged_file_is_set_aside() {
        let (_folder, path, mut file) = read("{\"version\": 1, \"the");
        assert!(file.notice.take().unwrap().contains("settings.json.damaged"));
        file.save(&mut Settings { maximized: true, ..Settings::default() }).unwrap();
        assert_eq!(std::fs::read_to_string(path.with_extension("json.damaged")).unwrap(), "{\"version\": 1, \"the");
        assert!(SettingsFile::read(path).settings().maximized);
    }

    #[test]
    fn a_newer_file_is_not_overwritten() {
        let text = r#"{"version": 3, "theme": {"name": "sepia"}}"#;
        let (_folder, path, mut file) = read(text);
        assert!(file.notice.take().unwrap().contains("newer"));
        file.save(&mut Settings { maximized: true, ..Settings::default() }).unwrap();
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }
}
