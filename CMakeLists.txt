cmake_minimum_required(VERSION 3.16)
project(pst_perception)

find_package(ament_cmake REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/ActionEvent.msg
  msg/ActionPrediction.msg
  msg/LabelInfo.msg
  msg/People.msg
  msg/Person.msg
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# rosidl has made the Python package and its __init__.py; our code goes in beside the messages.
ament_get_python_install_dir(python_dir)
set(package_dir ${python_dir}/${PROJECT_NAME})
install(FILES pst_perception/entry.py pst_perception/errors.py pst_perception/files.py pst_perception/jit.py
  pst_perception/threads.py DESTINATION ${package_dir})
foreach(part bench cli clouds datasets evaluation io models nn ops people pictures ros sim stream tasks training)
  install(DIRECTORY pst_perception/${part} DESTINATION ${package_dir}
    PATTERN "__pycache__" EXCLUDE PATTERN "*.pyc" EXCLUDE PATTERN "*.nb?" EXCLUDE PATTERN "definitions" EXCLUDE)
endforeach()
install(DIRECTORY msg/ DESTINATION ${package_dir}/io/definitions)

install(PROGRAMS scripts/action_node scripts/flow_node scripts/segmentation_node scripts/pst DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/pst DESTINATION bin)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})
install(FILES requirements.txt DESTINATION share/${PROJECT_NAME})

if(BUILD_TESTING)
  # Not ament_add_pytest_test: that takes the build's Python, which lacks torch, and imports this folder,
  # which has no messages.
  ament_add_test(pytest
    COMMAND env python3 -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/test -p no:cacheprovider
      --junit-xml=${AMENT_TEST_RESULTS_DIR}/${PROJECT_NAME}/pytest.xunit.xml
    RESULT_FILE ${AMENT_TEST_RESULTS_DIR}/${PROJECT_NAME}/pytest.xunit.xml
    TIMEOUT 1200)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
