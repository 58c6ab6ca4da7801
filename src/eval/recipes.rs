//! Ranks the ways of preparing a model's input by what it then finds in the user's own pictures, with no labels.
//!
//! A wrong scaling can give confident boxes too, but not the same ones in a picture and in its mirror image.
//! So a box counts for a recipe if it is found in both, and against it if not.

use image::imageops;

use super::progress::without_log;
use super::sample::Sample;
use super::table::Table;
use crate::io::picture::Picture;
use crate::model::preprocess::{Order, Preprocess, Resize};
use crate::model::scaling::{self, Scaling};
use crate::{Detection, Detector, Encoding, Error, Image, Model, Result, Settings, SourceBox};

/// The least IoU of a box with its twin in the mirror image.
const SAME_OBJECT: f32 = 0.5;
/// A lead of less than this share of the best merit may be chance.
const CLEAR_LEAD: f32 = 0.03;
const RESIZES: [Resize; 3] = [Resize::Letterbox, Resize::LetterboxTopLeft, Resize::Stretch];

#[derive(Debug, Clone, Copy, PartialEq)]
struct Recipe {
    resize: Resize,
    order: Order,
    scaling: Scaling,
}

/// The best first, and of equals the one that was tried first.
pub(crate) struct Ranking(Vec<Ranked>);

struct Ranked {
    recipe: Recipe,
    /// For each picture, the summed scores of the boxes that the mirror image confirms, less those of the others.
    merit: f32,
    /// For each picture, the confirmed boxes.
    boxes: f32,
}

impl Recipe {
    fn of(&Preprocess { resize, order, mean, std, .. }: &Preprocess) -> Self {
        Self { resize, order, scaling: [mean, std] }
    }

    fn applied_to(&self, model: &Model) -> Model {
        model.with_input(self.resize, self.order, self.scaling)
    }

    /// This recipe with each plausible colour order and scaling. An input of whole numbers has only its own scaling.
    fn with_each_colouring(self, takes_floats: bool) -> Vec<Self> {
        let orders = if self.order == Order::Luma { &[Order::Luma][..] } else { &[Order::Rgb, Order::Bgr] };
        let with_order = |&order: &Order| {
            let imagenet = if order == Order::Bgr { scaling::IMAGENET_BGR } else { scaling::IMAGENET };
            let usual =
                [scaling::ZERO_TO_ONE, scaling::UNSCALED, scaling::AROUND_ZERO, imagenet, [imagenet[0], [1.0; 3]]];
            let scalings = if takes_floats { usual.to_vec() } else { vec![self.scaling] };
            scalings.into_iter().map(move |scaling| Self { order, scaling, ..self })
        };
        orders.iter().flat_map(with_order).collect()
    }
}

impl Ranking {
    /// Tries the model's own recipe, then each colouring, then each resize of the best.
    pub fn new(model: &Model, sample: &mut Sample<'_>, settings: &Settings) -> Result<Self> {
        let pictures = sample.decode_all()?;
        if pictures.is_empty() {
            return Err(Error::Invalid("no picture could be read, so no recipe can be tried".into()));
        }
        let mirrored = pictures.iter().map(mirror).collect::<Result<Vec<_>>>()?;
        let mut ranked: Vec<Ranked> = Vec::new();
        let mut best_after = |recipes: Vec<Recipe>| {
            for recipe in recipes {
                if ranked.iter().any(|tried| tried.recipe == recipe) {
                    continue;
                }
                tracing::info!(
                    "trying {}, {}, mean {:?}, std {:?}",
                    recipe.resize,
                    recipe.order,
                    recipe.scaling[0],
                    recipe.scaling[1]
                );
                let run =
                    || measure(recipe, &mut Detector::new(recipe.applied_to(model), settings)?, &pictures, &mirrored);
                ranked.push(if ranked.is_empty() { run() } else { without_log(run) }?);
            }
            ranked.sort_by(|a, b| b.merit.total_cmp(&a.merit));
            Ok::<_, Error>(ranked[0].recipe)
        };
        let own = best_after(vec![Recipe::of(&model.preprocess)])?;
        let best = best_after(own.with_each_colouring(model.takes_floats()))?;
        best_after(RESIZES.map(|resize| Recipe { resize, ..best }).into())?;
        Ok(Self(ranked))
    }

    /// `model` with the best recipe. It is an error if none found anything.
    pub fn best(&self, model: &Model) -> Result<Model> {
        let Some(best) = self.0.first().filter(|best| best.merit > 0.0) else {
            return Err(Error::Invalid(
                "no recipe finds the same objects in the pictures and in their mirror images
  give pictures that \
                 show the model's objects, or lower --score-threshold"
                    .into(),
            ));
        };
        if self.0.get(1).is_some_and(|next| best.merit - next.merit < CLEAR_LEAD * best.merit) {
            tracing::warn!("the best two recipes are nearly equal; with labels, `compare` tells them apart");
        }
        Ok(best.recipe.applied_to(model))
    }
}

impl std::fmt::Display for Ranking {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let row = |Ranked { recipe: Recipe { resize, order, scaling: [mean, std] }, merit, boxes }: &Ranked| {
            let recipe = [resize.to_string(), order.to_string(), format!("{mean:?}"), format!("{std:?}")];
            recipe.into_iter().chain([format!("{boxes:.1}"), format!("{merit:.3}")]).collect()
        };
        Table::new(4, &["resize", "order", "mean", "std", "boxes", "merit"], self.0.iter().map(row)).fmt(f)
    }
}

fn mirror(picture: &Picture) -> Result<Image> {
    let pixels = imageops::flip_horizontal(&picture.frame()?.to_rgb()?);
    let (width, height) = pixels.dimensions();
    Image::new(pixels.into_raw(), width, height, Encoding::Rgb8.row_bytes(width), Encoding::Rgb8)
}

fn measure(recipe: Recipe, detector: &mut Detector, pictures: &[Picture], mirrored: &[Image]) -> Result<Ranked> {
    let (mut merit, mut confirmed) = (0.0, 0);
    for (picture, mirrored) in pictures.iter().zip(mirrored) {
        let (found, mut twins) = (detector.detect(&picture.frame()?)?, detector.detect(&mirrored.frame())?);
        let width = mirrored.frame().width() as f32;
        for own in &found {
            let overlap = |twin: &Detection| {
                let bounds =
                    SourceBox { left: width - twin.bounds.right, right: width - twin.bounds.left, ..twin.bounds };
                if twin.class_index == own.class_index { bounds.iou(&own.bounds) } else { 0.0 }
            };
            let nearest = twins.iter().map(overlap).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
            match nearest.filter(|(_, overlap)| *overlap >= SAME_OBJECT) {
                Some((twin, overlap)) => {
                    merit += overlap * own.score.min(twins.swap_remove(twin).score);
                    confirmed += 1;
                }
                None => merit -= own.score / 2.0,
            }
        }
        merit -= twins.iter().map(|twin| twin.score / 2.0).sum::<f32>();
    }
    let count = pictures.len() as f32;
    Ok(Ranked { recipe, merit: merit / count, boxes: confirmed as f32 / count })
}
