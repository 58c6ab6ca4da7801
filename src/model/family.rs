//! The families of detectors, with the names and aliases by which a manifest's `head` states them.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::base::choice::Choice;

/// A way of laying boxes and scores out. K is the number of boxes, and C that of classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray, EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(crate) enum Family {
    /// `[N, K, 5 + C]`: centre and size, objectness, scores.
    #[strum(to_string = "yolov5", serialize = "yolov6", serialize = "yolov7")]
    Yolov5,
    /// `[N, 4 + C, K]` or its transpose: centre and size, scores.
    #[strum(to_string = "yolov8", serialize = "yolov9", serialize = "yolo11", serialize = "yolov11")]
    #[strum(serialize = "yolo12", serialize = "yolov12")]
    Yolov8,
    /// `[N, K, 6]`: corners, score, class.
    #[strum(to_string = "end_to_end", serialize = "yolov10", serialize = "yolo26", serialize = "end2end")]
    #[strum(serialize = "nms_free")]
    EndToEnd,
    /// `[K, 7]`: frame, corners, class, score.
    Yolov7EndToEnd,
    /// `[N, K, 5 + C]`, relative to the grid.
    Yolox,
    /// As `yolov5`, with the input of YOLOX.
    YoloxDecoded,
    /// Labels, corners and scores, scaled by a second input.
    #[strum(to_string = "rtdetr", serialize = "rt_detr", serialize = "dfine", serialize = "d_fine")]
    #[strum(serialize = "deim")]
    RtDetr,
    /// `[N, K, 4 + C]` or `[N, K, 6]`, with centre and size as fractions.
    #[strum(to_string = "rtdetr_ultralytics")]
    RtDetrUltralytics,
    /// Logits with a last column for the background, and centre and size as fractions.
    Detr,
    /// As `detr`, with a sigmoid and no background.
    DetrSigmoid,
    /// Boxes (ymin, xmin, ymax, xmax, as fractions), classes, scores, count.
    Ssd,
    /// Encodings against priors, and scores with a first column for the background.
    SsdRaw,
    /// Count, corners, scores and classes, as TensorRT's `EfficientNMS_TRT` gives them.
    EfficientNms,
    /// `[N, A * (5 + C), H, W]` for each scale.
    #[strum(to_string = "darknet", serialize = "yolov3", serialize = "yolov4")]
    Darknet,
    /// As `darknet`, with a softmax over the classes.
    #[strum(to_string = "region", serialize = "yolov2")]
    Region,
    /// The records of `YoloLayer_TRT`.
    YoloLayer,
    /// As `darknet`, after `YoloLayerV3_TRT`.
    YoloLayerV3,
    /// The grids of YOLOv5 and YOLOv7 before decoding, with three anchors a cell.
    Yolov5Raw,
    /// The grids of YOLOv8 and its kin before decoding: distribution bins, then scores.
    Yolov8Raw,
    /// Scores and distribution bins for each stride, measured from the middle of each cell.
    Nanodet,
    /// As `nanodet` in one output, measured from the corner of each cell.
    NanodetPlus,
    /// As `nanodet`, with the input of PicoDet.
    Picodet,
    /// `[N, 5 + C, H, W]`: objectness, a box relative to its cell, scores.
    FastestDet,
    /// `[N, K, 6]` or its transpose: corners, score and class, before NMS.
    Deepstream,
    /// Corners in one output, and scores in another.
    YoloNas,
    /// Corners as fractions, and scores with a first column for the background.
    SsdDecoded,
    /// `dets` of corners and a score, and `labels`, after NMS.
    Mmdeploy,
    /// `[K, 7]`: frame, class, score and corners, after NMS.
    YoloxEndToEnd,
    /// As `detr_sigmoid`, with the input of RF-DETR.
    #[strum(to_string = "rfdetr", serialize = "rf_detr")]
    RfDetr,
    /// Whatever the manifest describes.
    Plain,
}

impl Family {
    /// Whether its boxes follow from its grids and strides alone, so that a fixed export can be given another size.
    pub(super) fn takes_any_size(self) -> bool {
        use Family::*;
        matches!(self, Yolov5 | Yolov5Raw | Yolov8 | Yolov8Raw | EndToEnd | Yolox | YoloxDecoded)
    }
}

impl Choice for Family {
    fn find(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_in_a_stored_manifest_and_each_alias_is_read() {
        let names = "yolov5 yolov8 end_to_end yolov7_end_to_end yolox yolox_decoded rtdetr rtdetr_ultralytics detr \
                     detr_sigmoid ssd ssd_raw efficient_nms darknet region yolo_layer yolo_layer_v3";
        for name in names.split(' ') {
            assert_eq!(Family::from_name(name).unwrap().to_string(), name);
        }
        let aliases = ["YOLOv7", "yolo12", "nms_free", "rt_detr", "yolov4", "yolov2"];
        let found = aliases.map(|alias| Family::from_name(alias).unwrap().name());
        assert_eq!(found, ["yolov5", "yolov8", "end_to_end", "rtdetr", "darknet", "region"]);
    }
}
