"""Builds the pip package. colcon uses CMakeLists.txt instead, which also generates the messages."""

from xml.etree import ElementTree

from setuptools import setup

NAME = "pst_perception"

setup(
    version=ElementTree.parse("package.xml").findtext("version"),
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
    ],
)
