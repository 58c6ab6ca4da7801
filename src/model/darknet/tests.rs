//! Tests of the Darknet importer.
