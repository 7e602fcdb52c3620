//! Starting the window, and saying why when there can be none.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow};
use eframe::NativeOptions;
use eframe::egui::{Context, IconData, ViewportBuilder};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg;

use super::NAME;
use super::settings::{SMALLEST_WINDOW, Settings, SettingsFile};
use super::task::panic_text;
use super::timings::Timings;
use super::window::Window;
use tensorscope_formats::samples;

const WITHOUT_A_WINDOW: &str = "The commands that `tensorscope --help` lists need no window";

pub struct Launch {
    /// Two files open side by side.
    pub files: Vec<PathBuf>,
    /// A built-in sample to open, by name.
    pub sample: Option<String>,
    /// Where to append one JSON line for each frame.
    pub timings: Option<PathBuf>,
    pub process_start: Instant,
}

/// Opens the window and returns when it is closed.
pub fn run(launch: Launch) -> Result<()> {
    let ctx = Context::default();
    if let Some(path) = &launch.timings {
        ctx.add_plugin(Timings::appending_to(path, launch.process_start)?);
    }
    // The files are read while the window system and the graphics driver start.
    let mut window = Window::new(&ctx, SettingsFile::of_user());
    if launch.files.is_empty() && launch.sample.is_none() {
        window.restore_session();
    }
    window.open_paths(&launch.files);
    if let Some(name) = &launch.sample {
        window.open_sample(samples::find(name).with_context(|| format!("there is no sample {name:?}"))?);
    }
    let options = native_options(&window.workspace.settings)?;
    let mut started = false;
    let create: eframe::AppCreator = Box::new(|_| {
        started = true;
        Ok(Box::new(window))
    });
    // winit panics, rather than fail, when one of the system's libraries is missing.
    match catch_unwind(AssertUnwindSafe(|| eframe::run_native_ext(NAME, options, Some(ctx), create))) {
        Ok(Ok(())) => Ok(()),
        Ok(Err(eframe::Error::Wgpu(error))) => Err(no_window(&format!(
            "no graphics driver works ({error}). Vulkan or OpenGL is needed; Mesa's software drivers will do"
        ))),
        Ok(Err(error)) => {
            // winit puts a place in its own source before the cause.
            let cause = error.to_string().rsplit(": ").next().unwrap_or_default().to_owned();
            Err(no_window(&format!("the display cannot be used ({cause})")))
        }
        Err(panic) if started => std::panic::resume_unwind(panic),
        Err(panic) => Err(no_window(panic_text(&*panic))),
    }
}

fn no_window(cause: &str) -> anyhow::Error {
    anyhow!("cannot open the window: {cause}. {WITHOUT_A_WINDOW}")
}

fn native_options(settings: &Settings) -> Result<NativeOptions> {
    let viewport = ViewportBuilder::default()
        .with_title(NAME)
        .with_app_id(NAME)
        .with_inner_size(settings.window_size)
        .with_min_inner_size(SMALLEST_WINDOW)
        .with_maximized(settings.maximized)
        .with_icon(icon()?)
        .with_drag_and_drop(true);
    Ok(NativeOptions {
        viewport,
        centered: true,
        dithering: false,
        event_loop_builder: choose_display()?,
        ..Default::default()
    })
}

fn icon() -> Result<IconData> {
    const SIDE: u32 = 128;
    let drawing =
        usvg::Tree::from_str(include_str!("../../assets/icon.svg"), &Default::default(), &Default::default())?;
    let mut picture = Pixmap::new(SIDE, SIDE).context("the icon has no size")?;
    let scale = SIDE as f32 / drawing.size().width();
    resvg::render(&drawing, Transform::from_scale(scale, scale), &mut picture.as_mut());
    Ok(IconData { rgba: picture.take_demultiplied(), width: SIDE, height: SIDE })
}

/// winit delivers no dropped files on Wayland, so X11 or XWayland is used wherever there is one.
#[cfg(all(unix, not(target_vendor = "apple")))]
fn choose_display() -> Result<Option<eframe::EventLoopBuilderHook>> {
    use winit::platform::x11::EventLoopBuilderExtX11;
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_wayland = is_set("WAYLAND_DISPLAY") || is_set("WAYLAND_SOCKET");
    let is_stale = || is_dead(&std::env::var("DISPLAY").unwrap_or_default(), "/tmp/.X11-unix".as_ref());
    if is_set("DISPLAY") && !(has_wayland && is_stale()) {
        Ok(Some(Box::new(|builder| _ = builder.with_x11())))
    } else if has_wayland {
        Ok(None)
    } else {
        Err(no_window("there is no display (neither DISPLAY nor WAYLAND_DISPLAY is set)"))
    }
}

/// Whether `display` names an X server on this machine that does not answer. winit can be started only once, so it
/// cannot be left to find that out.
#[cfg(all(unix, not(target_vendor = "apple")))]
fn is_dead(display: &str, sockets: &std::path::Path) -> bool {
    use std::os::unix::net::UnixStream;
    let Some(local) = display.strip_prefix(':').or(display.strip_prefix("unix:")) else { return false };
    let socket = sockets.join(format!("X{}", local.split('.').next().unwrap_or_default()));
    // A sandbox with a /tmp of its own reaches the server by the same name in Linux's abstract namespace.
    #[cfg(target_os = "linux")]
    {
        use std::os::linux::net::SocketAddrExt;
        let address = std::os::unix::net::SocketAddr::from_abstract_name(socket.as_os_str().as_encoded_bytes());
        if address.and_then(|address| UnixStream::connect_addr(&address)).is_ok() {
            return false;
        }
    }
    UnixStream::connect(socket).is_err()
}

#[cfg(not(all(unix, not(target_vendor = "apple"))))]
fn choose_display() -> Result<Option<eframe::EventLoopBuilderHook>> {
    Ok(None)
}

#[cfg(all(test, unix, not(target_vendor = "apple")))]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn only_a_local_display_that_does_not_answer_is_dead() {
        let folder = tempfile::tempdir().unwrap();
        let _server = UnixListener::bind(folder.path().join("X1")).unwrap();
        std::fs::write(folder.path().join("X2"), "").unwrap();
        for (display, expected) in [(":1", false), ("unix:1.0", false), (":2", true), (":3", true), ("far:3", false)] {
            assert_eq!(is_dead(display, folder.path()), expected, "{display}");
        }
    }
}
