//! `trt_detector cache`: lists the cached engines, and removes those that are no longer used.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration};

use crate::base::terminal::{Outcome, print};
use crate::detector::backend::gpu::GpuOptions;
use crate::gpu::tensorrt::CacheItem;
use crate::{Result, Settings};

const MOST_DAYS: f64 = 36_500.0;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trt_detector cache --prune 30")]
pub(super) struct Args {
    /// Remove what has not been used for this many days, from 0 to 36500
    #[arg(long, value_name = "DAYS", value_parser = days, allow_negative_numbers = true)]
    prune: Option<Duration>,
    /// The folder of built engines [default: $XDG_CACHE_HOME/trt_detector]
    #[arg(long, value_name = "FOLDER")]
    engine_cache: Option<PathBuf>,
    /// A ROS parameter file, for its `engine_cache`. The flag overrides it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn days(text: &str) -> Result<Duration, String> {
    let days = text.parse().ok().filter(|days| (0.0..=MOST_DAYS).contains(days));
    let days: f64 = days.ok_or(format!("expected a number of days from 0 to {MOST_DAYS}"))?;
    Ok(Duration::from_secs_f64(days * 86_400.0))
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let mut settings = Settings::default();
    if let Some(path) = &args.config {
        settings.apply_file(path)?;
    }
    settings.engine_cache = args.engine_cache.or(settings.engine_cache);
    let cache = GpuOptions::from(&settings).cache();

    let (mut kept, mut removed, mut outcome) = (Vec::new(), Vec::new(), Outcome::Done);
    for item in CacheItem::list(cache.folder())? {
        match args.prune.is_some_and(|limit| unused_for(&item) >= limit).then(|| item.remove()) {
            Some(Ok(true)) => {
                removed.push(item);
                continue;
            }
            Some(Ok(false)) => tracing::info!("{} is kept, as it is being built", item.path.display()),
            Some(Err(error)) => {
                tracing::error!("{error}");
                outcome = Outcome::Failed;
            }
            None => {}
        }
        kept.push(item);
    }
    if args.prune.is_some() {
        for engine in removed.iter().filter(|item| item.is_engine()) {
            tracing::info!("removed {}", engine.path.display());
        }
        tracing::info!("freed {}", HumanBytes(removed.iter().map(|item| item.bytes).sum()));
    }
    list(&kept)?;
    print(format_args!("{} in {}", totals(&kept), cache.folder().display())).map(|()| outcome)
}

/// A last use in the future, as after the clock was set back, counts as now.
fn unused_for(item: &CacheItem) -> Duration {
    item.last_use.elapsed().unwrap_or_default()
}

fn list(items: &[CacheItem]) -> Result<()> {
    items.iter().filter(|item| item.is_engine()).try_for_each(|engine| {
        let (size, unused) = (HumanBytes(engine.bytes).to_string(), unused_for(engine));
        let age = match unused.as_secs() / 86_400 {
            days @ 2.. => format!("{days} days"),
            _ => HumanDuration(unused).to_string(),
        };
        print(format_args!("{size:>10}  {:20}  {}", format!("used {age} ago"), engine.path.display()))
    })
}

fn totals(items: &[CacheItem]) -> String {
    let (engines, others): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.is_engine());
    let size = |items: &[&CacheItem]| HumanBytes(items.iter().map(|item| item.bytes).sum());
    let noun = if engines.len() == 1 { "engine" } else { "engines" };
    format!("{} {noun} of {}, and {} of kernels and timings,", engines.len(), size(&engines), size(&others))
}
