//! A model whose input and labels are settled, and whose head is still to be chosen.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::family::Family;
use super::head::{Head, Meaning, Prototypes};
use super::heads::{self, Evidence, Reading, Standing};
use super::input::{ImageInput, UsualSide, describe_all};
use super::labels::{self, Background, Labels};
use super::layout::BoxUnit;
use super::manifest::Manifest;
use super::plugins::PluginStage;
use super::preprocess::Preprocess;
use super::{Imported, Model, Network, darknet, kind};
use crate::base::limits;
use crate::onnx::Graph;
use crate::onnx::tensor::{Signature, TensorInfo};
use crate::{Error, Result};

/// The file does not show on which side it lies.
const SPARE_LOGIT: &str = "RF-DETR has one logit more than classes; in a manifest, state `head: rfdetr` and \
                           `background: last`, or `first` if its class ids start at 1";

/// Chooses how a draft's outputs are read.
pub(crate) type Judge<'a> = &'a dyn Fn(&Draft) -> Result<Verdict>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub reading: Reading,
    /// What the trial showed, or why there was none.
    pub trial: Option<String>,
    pub warning: Option<String>,
    /// The best score on the trial's photo.
    pub photo_score: f32,
}

impl Verdict {
    pub fn of(reading: Reading) -> Self {
        Self { reading, trial: None, warning: None, photo_score: 0.0 }
    }
}

/// What a [`Reading`] makes of a draft.
pub(crate) struct Interpretation {
    pub head: Head,
    pub recipe: Preprocess,
    plugins: Option<PluginStage>,
    input_note: String,
    manifest: Manifest,
}

pub(crate) struct Draft {
    pub network: Network,
    pub signature: Signature,
    /// What the user and the file state.
    pub manifest: Manifest,
    /// Whether the file's own format says what its head is, as a Darknet cfg does.
    pub head_is_certain: bool,
    image: ImageInput,
    names: Option<Names>,
    metadata: BTreeMap<String, String>,
    file_name: String,
    notes: Vec<String>,
}

impl Draft {
    /// Lays `given` over what the file states. Labels and anchors may come from files beside `file`.
    pub(super) fn new(imported: Imported, given: Manifest, file: Option<&Path>, side: UsualSide) -> Result<Self> {
        let Imported { mut network, mut signature, stated, metadata, mut notes, .. } = imported;
        let own_labels = stated.labels.is_some() && given.labels.is_none();
        let head_is_certain = stated.head.is_some() && given.head.or(stated.head) == stated.head;
        let mut manifest = given.or(stated);
        if heads::describes_a_layout(&manifest) {
            manifest.head.get_or_insert(Family::Plain);
        }

        if let Network::Graph(graph) = &network {
            signature.inputs = graph.inputs()?;
        }
        let image = ImageInput::find(&signature.inputs, &manifest.input, &metadata, side, &mut notes)?;
        match &mut network {
            Network::Graph(graph) => {
                image.fix(graph)?;
                signature = graph.signature()?;
            }
            Network::Engine(_) => image.refuse_another_size(&"an engine cannot be rewritten")?,
        }
        for output in &signature.outputs {
            limits::TENSOR_ELEMENTS
                .check(output.shape.iter().fold(1, |all: i64, &dim| all.saturating_mul(dim.max(1))))?;
        }
        put_in_order(&mut signature.outputs, manifest.outputs.order.as_deref().unwrap_or_default())?;
        let beside = |extension| kind::with_same_stem(file?, extension);
        if manifest.anchors.is_none()
            && heads::anchored::looks_raw(&signature.outputs)
            && let Some(cfg) = beside("cfg")
        {
            manifest = manifest.or(darknet::describe_outputs(&cfg, image.size, &signature.outputs)?);
            notes.push(format!("anchors: from {}", cfg.display()));
        }

        let label_file = || beside("names").or_else(|| beside("labels.txt")).map(Labels::File);
        let names = match (manifest.labels.take(), metadata.get("names")) {
            (Some(labels), _) => Some(Names::new(labels, if own_labels { "the model" } else { "the manifest" })?),
            (None, Some(text)) => {
                let unreadable =
                    |error| Error::Invalid(format!("the `names` in its metadata: {error}\n  give `labels`"));
                Some(Names::new(
                    Labels::Names(labels::from_metadata(text).map_err(unreadable)?),
                    "the model's metadata",
                )?)
            }
            (None, None) => label_file().map(|labels| Names::new(labels, "")).transpose()?,
        };
        let file_name =
            file.and_then(Path::file_name).map_or("model.onnx".into(), |name| name.to_string_lossy().into());
        Ok(Self { network, signature, manifest, head_is_certain, image, names, metadata, file_name, notes })
    }

    pub(super) fn size_is_assumed(&self) -> bool {
        self.image.size_is_assumed
    }

    pub fn evidence(&self) -> Evidence<'_> {
        let graph = if let Network::Graph(graph) = &self.network { Some(graph) } else { None };
        Evidence {
            outputs: &self.signature.outputs,
            graph,
            flow: graph.map(Graph::flow),
            size: self.image.size,
            takes_size: self.image.size_input.is_some(),
            named: self.names.as_ref().and_then(|names| Some(names.fit(None, Background::Named).ok()?.len())),
            metadata: &self.metadata,
            file_name: self.file_name.as_str().into(),
        }
    }

    /// The reading that the manifest states.
    pub fn stated(&self) -> Option<Reading> {
        self.manifest.head.map(|family| Reading::new(family, "as stated", Standing::Expected))
    }

    /// What `keys` make of the outputs, together with what is stated.
    pub fn interpret(&self, keys: &Manifest, evidence: &Evidence<'_>) -> Result<Interpretation> {
        self.interpret_alone(self.manifest.clone().or(keys.clone()), evidence)
    }

    /// What `manifest` makes of the outputs, whatever is stated.
    pub fn interpret_alone(&self, mut manifest: Manifest, evidence: &Evidence<'_>) -> Result<Interpretation> {
        let family = manifest.head.unwrap_or(Family::Plain);
        let (head, plugins) = heads::read(family, evidence, &mut manifest)?;
        let (recipe, input_note) =
            self.image.recipe(heads::trained_like(family, &head, evidence), &mut manifest.input)?;
        Ok(Interpretation { head, recipe, plugins, input_note, manifest })
    }

    /// The input for a network of which nothing is known yet.
    pub fn usual_recipe(&self) -> Result<Preprocess> {
        Ok(self.image.recipe(Family::Plain, &mut self.manifest.input.clone())?.0)
    }

    /// The stated or expected reading, for a network that cannot be run for this `reason`.
    pub fn untried(&self, reason: &dyn std::fmt::Display) -> Result<Verdict> {
        if let Some(stated) = self.stated() {
            return Ok(Verdict::of(stated));
        }
        let evidence = self.evidence();
        let readings = heads::by_shape(&evidence, &self.manifest)?;
        let Some(reading) = readings.into_iter().find(|reading| reading.standing == Standing::Expected) else {
            return Err(Error::Invalid(format!(
                "the outputs' shapes do not tell the head, and the network cannot be tried: {reason}\n  outputs: {}\n  \
                 state its `head` in a manifest",
                describe_all(evidence.outputs)
            )));
        };
        let warning = Some(format!("the head is chosen by the outputs' shapes alone, and was not tried: {reason}"));
        // Only TensorRT runs a plugin, and its name says what it gives.
        let is_sure = reading.keys.head == Some(Family::EfficientNms);
        Ok(Verdict { warning: warning.filter(|_| !is_sure), ..Verdict::of(reading) })
    }

    pub(super) fn finish(self, verdict: Verdict) -> Result<Model> {
        let Verdict { reading, trial, warning, .. } = verdict;
        let Interpretation { mut head, recipe, mut plugins, input_note, manifest } =
            self.interpret(&reading.keys, &self.evidence())?;
        let (family, is_stated) = (manifest.head.unwrap_or(Family::Plain), self.stated().is_some());
        let Self { mut network, image, names, mut notes, .. } = self;
        if manifest.box_unit == Some(BoxUnit::Fractions) {
            image.refuse_another_size(&"its boxes are fractions of the size that it was exported at")?;
        } else if !family.takes_any_size() {
            image.refuse_another_size(&format_args!("a {family} head is not known to hold at another size"))?;
        }
        let (since, nms) = (if is_stated { "" } else { "since " }, if head.needs_nms { "with" } else { "no" });
        notes.push(format!("head: {family}, {since}{}; {} boxes, {nms} NMS", reading.why, head.boxes()));
        notes.extend(head.meaning().map(|meaning| match meaning {
            Meaning::MaskWeights(Prototypes { count, grid: [width, height], .. }) => {
                format!("task: segment; {count} prototypes of {width}x{height}")
            }
            Meaning::Keypoints(points) => format!("task: pose; {} keypoints", points.count),
            Meaning::Angle => "task: obb".into(),
        }));
        notes.extend(trial.map(|trial| format!("trial: {trial}")));

        let (labels, origin) = choose_labels(names, manifest.classes, family)?;
        notes.extend([format!("labels: {}, {origin}", labels.len()), input_note]);
        warning.iter().chain(&reading.assumption).for_each(|warning| tracing::warn!("{warning}"));
        for head in plugins.iter_mut().map(|stage| &mut stage.head).chain([&mut head]) {
            head.classes = labels.len();
        }
        match &mut network {
            Network::Graph(graph) => graph.keep_outputs(&head.outputs()),
            Network::Engine(_) => plugins = None,
        }
        let resolved = Manifest { labels: Some(Labels::Names(labels.clone())), weights: None, ..manifest };
        let (source, file, given, input_type) =
            (String::new(), Default::default(), Manifest::default(), image.data_type);
        Ok(Model {
            source,
            file,
            files: Vec::new(),
            given,
            input_type,
            network,
            preprocess: recipe,
            head,
            plugins,
            labels,
            resolved,
            notes,
        })
    }
}

/// Moves the outputs that `order` names to the front, in that order.
fn put_in_order(outputs: &mut [TensorInfo], order: &[String]) -> Result<()> {
    if let Some(name) = order.iter().find(|&name| outputs.iter().all(|output| output.name != *name)) {
        let there = describe_all(outputs);
        return Err(Error::Invalid(format!("outputs: order names `{name}`, but there are only {there}")));
    }
    outputs.sort_by_key(|output| order.iter().position(|name| *name == output.name).unwrap_or(usize::MAX));
    Ok(())
}

/// Class names that are not yet checked against the model, and where they are from.
struct Names {
    list: Vec<String>,
    origin: String,
    /// A file may have a line for the background; a list in a manifest or in metadata goes by index.
    is_file: bool,
}

impl Names {
    fn new(labels: Labels, origin: &str) -> Result<Self> {
        Ok(match labels {
            Labels::Names(list) => Self { list, origin: origin.into(), is_file: false },
            Labels::File(path) => {
                Self { list: labels::read_unfitted(&path)?, origin: path.display().to_string(), is_file: true }
            }
        })
    }

    /// `in_a_file` is the background that a file of names may begin with.
    fn fit(&self, classes: Option<usize>, in_a_file: Background) -> Result<Vec<String>> {
        labels::fit(&self.list, classes, if self.is_file { in_a_file } else { Background::Absent })
            .map_err(|error| Error::Invalid(format!("{}: {error}", self.origin)))
    }
}

/// One name for each class, and why these. `classes` is `None` where the network does not show their number.
fn choose_labels(names: Option<Names>, classes: Option<usize>, family: Family) -> Result<(Vec<String>, String)> {
    if let Some(names) = names {
        let background = if family == Family::Ssd { Background::Named } else { Background::Placeholder };
        let has_one_more = family == Family::RfDetr && classes == Some(names.list.len() + 1);
        let fitted = names.fit(classes, background).map_err(|error| match has_one_more {
            true => Error::Invalid(format!("{error}\n  {SPARE_LOGIT}")),
            false => error,
        });
        return Ok((fitted?, format!("from {}", names.origin)));
    }
    let count = classes.unwrap_or(if family == Family::Ssd { 90 } else { 80 });
    if classes.is_none() {
        tracing::warn!(
            "the model does not show its number of classes, so COCO's names are assumed; give `labels` if they are wrong"
        );
    }
    Ok(match labels::coco(count) {
        Some(names) if classes.is_none() => (names, "COCO's, assumed".into()),
        Some(names) => (names, "COCO's, since the count fits".into()),
        None => ((0..count).map(|index| index.to_string()).collect(), "numbers, since no `labels` are given".into()),
    })
}
